/** What `slurmburst/infra` offers to a site's own Pulumi program. `index.ts` is the ready project. */
export { SlurmburstCluster, type SlurmburstClusterArgs } from "./cluster.ts";
export { readSite, type Site, type SiteOptions } from "./site.ts";
export { deployStack } from "./stack.ts";
