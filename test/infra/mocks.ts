import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseBucketPath } from "../../shared/adapters/storage/bucket-path.ts";
import { parseConfig } from "../../shared/core/config/reading/parse.ts";
import { outputsOf } from "./stand-ins/outputs.ts";

export const CPU = { machine_type: "n2-standard-4", node_count_dynamic_max: 100 };

export function configText(settings = {}) {
  const place = { project: "demo", region: "us-central1", bucket_path: "gs://demo-slurm/lab" };
  const nodes = { nodeset: { cpu: CPU }, partitions: { batch: { partition_nodeset: ["cpu"] } } };
  return JSON.stringify({ slurm_cluster_name: "lab", ...place, ...nodes, ...settings });
}

/** The real `readSite`. The archives take seconds to build, and are gone when this returns. */
export async function siteOf(text: string, scriptsDir?: string) {
  const { readSite } = await import("../../infra/site.ts");
  const dir = mkdtempSync(join(tmpdir(), "slurmburst-site-"));
  try {
    writeFileSync(join(dir, "site.yaml"), text);
    return await readSite(join(dir, "site.yaml"), { scriptsDir, buildDir: dir });
  } finally {
    rmSync(dir, { recursive: true });
  }
}

/** A secret arrives as its value beside this mark. */
const SECRET_MARK = "1b47061264138c4ac30d75fd1eb44270";
const revealed = (_key, part) => (Object.values(part ?? {}).includes(SECRET_MARK) ? part.value : part);

/** `site` with another configuration, which spares building the archives again. */
export function reconfigured(site, settings) {
  const { config } = parseConfig([{ name: "config.yaml", text: configText(settings) }]);
  const cluster = config.slurm_cluster_name;
  const configLocation = `${config.bucket_path}/config.yaml`;
  return { ...site, ...parseBucketPath(`${config.bucket_path}`), config, cluster, configLocation };
}

let usualSite;

/** Cluster `lab` with a controller, read once for all tests. */
export function labSite() {
  usualSite ??= siteOf(configText({ controller: { zone: "us-central1-a" } }));
  return usualSite;
}

const standIn = ({ type, name, inputs }) => ({ id: name, state: outputsOf(type, inputs) });

/**
 * Runs the component under Pulumi's mocks. `of(kind)` gives the inputs of each resource of a class, and `after` names
 * the resources that one waits for. `answer` gives a resource's id and outputs.
 */
export async function deploy(site, options = {}, answer = standIn) {
  // Pulumi takes a second to load, which runs of other tests need not pay.
  const pulumi = await import("@pulumi/pulumi");
  const { SlurmburstCluster } = await import("../../infra/cluster.ts");
  const resources: { kind: string; name: string; inputs; after: string[]; ignored?: string[] }[] = [];
  const [names, given] = [new Map(), new Map()];
  const noteOrder = ({ resource, name, opts }) => {
    names.set(resource, name);
    given.set(name, opts);
    return undefined;
  };
  await pulumi.runtime.setMocks({
    newResource({ type, name, inputs }) {
      resources.push({
        kind: type.replace(/^gcp:(\w+)\/\w+:/, "$1."),
        name,
        inputs: JSON.parse(JSON.stringify(inputs), revealed),
        after: (given.get(name)?.dependsOn ?? []).map((resource) => names.get(resource)),
        ignored: given.get(name)?.ignoreChanges,
      });
      return answer({ type, name, inputs });
    },
    call({ token }) {
      throw new Error(`The program asked Google for ${token}.`);
    },
  });
  await pulumi.runtime.runInPulumiStack(async () => ({
    urn: new SlurmburstCluster("c", { site, ...options }, { transformations: [noteOrder] }).urn,
  }));
  // The SDK leaves this out of its types.
  await Object(pulumi.runtime).waitForRPCs();
  return { resources, of: (kind: string) => resources.filter((it) => it.kind === kind).map(({ inputs }) => inputs) };
}
