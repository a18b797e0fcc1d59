name: slurmburst
description: One slurmburst cluster on Google Cloud
runtime:
  name: nodejs
  options:
    # Node runs the TypeScript itself.
    typescript: false
main: index.ts
