/**
 * `knip` finds the files, exports and packages that nothing uses. `knip --production` leaves the tests out, and so
 * finds the code that only they use. A "!" marks a pattern that holds for both.
 */
import type { KnipConfig } from "knip";

const config: KnipConfig = ({ production }) => ({
  entry: [
    // Users' machines store these paths, or the docs offer them.
    "functions/index.ts!",
    "infra/{index,component,vacate}.ts!",
    "scripts/{cli,hooks}/main.ts!",
    "scripts/package/{bin.js,tarball.ts,function-archive.ts}!",
    "shared/adapters/{own-files,compute/google-clients}.ts!",
    // A launcher, a browser or another module starts these by their path.
    "emulator/local/{demo/main,function-host,restart-slurmctld}.ts!",
    "scripts/agent/page/page.js!",
    "scripts/cli/{compile-cache.js,commands/local/supervisor.ts}!",
    "scripts/setup.d/packages-match-lock.ts!",
    "shared/adapters/pubsub/authorization-thread.ts!",
    "scripts/dev/{benchmark,machines,simulator,suite}/main.ts!",
    "scripts/dev/mutate/{mutate.ts,stryker-mocha.js}!",
    "scripts/dev/suite/{exit-on-signal,expect-root-slurm,results}.ts!",
    // Only the full run finds it in the scripts of package.json.
    ...(production ? ["scripts/package/prepare.js!"] : []),
    // The tests, and the programs that they start.
    "test/**/*.test.ts",
    "test/page/take-picture.ts",
    "test/infra/real-provider/{fenced,recorder}.ts",
    "test/infra/stand-ins/{language-host,probe-front,provider}.ts",
    "test/support/{full-disk,list-surface,listen-on-loopback,spool-appender}.ts",
  ],
  project: ["{emulator,functions,infra,scripts,shared}/**/*.{ts,js}!", "test/**/*.ts"],
  // What its own file uses may be exported for a table of cases.
  ignoreExportsUsedInFile: production,
  // Much of scripts/dev is there for the tests.
  ignoreIssues: production ? { "scripts/dev/**": ["files", "exports", "types"] } : {},
  // It is loaded by a computed path.
  ignoreDependencies: ["@google-cloud/tpu"],
  // Programs of the system, not of a package.
  ignoreBinaries: ["mount", "openssl", "systemd-analyze", "truncate", "unshare"],
  // oxlint finds every other cycle, but does not follow `import()`.
  cycles: { dynamicImports: true },
  include: [
    "files",
    "dependencies",
    "unlisted",
    "binaries",
    "unresolved",
    "exports",
    "nsExports",
    "types",
    "nsTypes",
    "duplicates",
    "cycles",
  ],
  rules: { cycles: "error" },
  treatConfigHintsAsErrors: !production,
});

export default config;
