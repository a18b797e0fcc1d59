import type { Command } from "commander";
import { withPilots } from "../../../shared/core/config/sides.ts";
import type { Config } from "../../../shared/core/config/types.ts";
import { writtenForm } from "../../../shared/core/config/reading/written-form.ts";
import { nodeCount } from "../../../shared/core/slurm/names.ts";
import type { LivePreview } from "../against-live.ts";
import { loadConfig } from "../context.ts";
import { withCode } from "../code-spans.ts";

interface Options {
  json?: boolean;
  againstLive?: string | true;
}

export function register(program: Command): void {
  const config = program.command("config").description("check and print the configuration");
  config
    .command("check")
    .description("report every error, doubtful settings, and the keys that are not used")
    .option("--json", "print the result as JSON")
    .option("--against-live [address]", "also say what this edit would do to the running cluster")
    .action(check);
  config
    .command("show")
    .description("print the configuration as YAML, with its defaults filled in")
    .option("--json", "print JSON")
    .action(async (options: Options, command: Command) => {
      const shown = writtenForm((await loadConfig(command)).config);
      const { dump } = await import("js-yaml");
      console.log(options.json ? JSON.stringify(shown, null, 2) : dump(shown, { noRefs: true }).trimEnd());
    });
  config
    .command("schema")
    .description("print the JSON Schema of a configuration file")
    .option("--json", "the same: a schema is always JSON")
    .action(async () => {
      const { configJsonSchema } = await import("../../../shared/core/config/schema/config-schema.ts");
      console.log(JSON.stringify(configJsonSchema(), null, 2));
    });
}

async function check(options: Options, command: Command): Promise<void> {
  const { config, version, unused, cautions: ofKeys = [], location } = await loadConfig(command);
  const { refuseFaults } = await import("../../../shared/core/config/reading/parse.ts");
  refuseFaults(config);
  const cluster = config.slurm_cluster_name;
  const nodesets = Object.values(withPilots(config).nodeset);
  const counts = {
    nodesets: nodesets.length + Object.keys(config.nodeset_dyn).length,
    nodes: nodesets.reduce((sum, nodeset) => sum + nodeCount(nodeset), 0),
    partitions: Object.keys(config.partitions).length,
  };
  const { cautionsOf } = await import("../../../shared/core/config/cautions.ts");
  const cautions = [...ofKeys, ...cautionsOf(config)];
  const live = options.againstLive === undefined ? undefined : await preview(config, location, options, command);
  if (live?.changes.some((changed) => changed.class === "fixed")) process.exitCode = 2;
  const result = { location, cluster, version, ...counts, unused, cautions, live };
  if (options.json) return console.log(JSON.stringify(result, null, 2));
  const sizes = Object.entries(counts).map(([noun, count]) => `${count} ${count === 1 ? noun.slice(0, -1) : noun}`);
  console.log(`${location} is valid: cluster ${cluster}, ${sizes.join(", ")} (version ${version}).`);
  if (cautions.length > 0) console.log(withCode(["Check these settings:", ...cautions].join("\n  ")));
  if (unused.length > 0) console.log(withCode(["These keys are not used:", ...unused].join("\n  ")));
  if (live) console.log(withCode((await import("../against-live.ts")).previewLines(live).join("\n")));
}

async function preview(config: Config, location: string, options: Options, command: Command): Promise<LivePreview> {
  const { previewAgainstLive } = await import("../against-live.ts");
  const { findSlurm } = await import("../status/live-site.ts");
  const live = options.againstLive === true ? undefined : options.againstLive;
  const draft = await asUploaded(config, location);
  return previewAgainstLive(draft, { location, live, slurm: await findSlurm(command) });
}

/**
 * `local up` uploads an adapted copy of the user's file. So in a local cluster's shell, a draft is adapted the same way
 * before it is compared.
 */
async function asUploaded(config: Config, location: string): Promise<Config> {
  const dir = process.env.SLURMBURST_LOCAL_DIR;
  if (!dir || location.startsWith("gs://")) return config;
  const { localDraft } = await import("../../../emulator/local/draft.ts");
  return localDraft(location, dir);
}
