/** The routine that keeps Slurm's files in line with the configuration and the topology, and what it writes. */
import type { Environment } from "../../../shared/adapters/connection.ts";
import type { Definition } from "../../../shared/core/change/formats.ts";
import { withKeptApplied } from "../../../shared/core/change/kept-lines.ts";
import { generateSlurmFiles, type SlurmFiles } from "../../../shared/core/slurm-conf/generate.ts";
import type { Topology } from "../../../shared/core/machines/topology.ts";
import type { AgentPorts } from "../../../shared/workflows/agent/ports.ts";
import { Routine } from "../../../shared/workflows/agent/routine.ts";
import { prologSite } from "../../controller/prolog.ts";
import { hookPrograms, installedVersion } from "../../controller/slurm-files.ts";
import type { ConfigFollower } from "../config-follower.ts";
import { slurmConfPathOf } from "../controller-files.ts";
import { ownJobSettings } from "../slurm-conf.ts";
import { changeTopology } from "./topology-change.ts";
import { TopologyFollower } from "./topology-follower.ts";
import { readTopologySite } from "./topology-site.ts";
import type { SlurmSite } from "./undo.ts";

/**
 * One routine, so that a new configuration and a new topology never change Slurm's files at once. `afterStep` finds the
 * files at rest.
 */
export function followingRoutine(
  follower: ConfigFollower,
  ports: AgentPorts,
  site: () => SlurmSite,
  afterStep: () => Promise<void>,
): Routine {
  const topologyFollower = new TopologyFollower({
    ...ports,
    async change(config, topology) {
      const files = await generateFiles(
        // With its kept lines, since the sizes that Slurm has decide which nodes may share a leaf.
        follower.settled ?? { config, shapes: {} },
        topology,
        ports,
        site().env,
      );
      // Slurm 22.05 forgets who gave each Reason when it is reconfigured, so the agent takes note first.
      await ports.slurm.readNodes();
      return changeTopology(topology, files["cloud_topology.conf"], site(), files["topology.yaml"]);
    },
  });
  return new Routine(ports, "follow the configuration", async () => {
    const restMs = await follower.step();
    try {
      if (follower.settled) await topologyFollower.step(follower.settled.config);
    } finally {
      await afterStep();
    }
    return restMs;
  });
}

export async function generateFiles(
  definition: Definition,
  topology: Topology,
  { slurm }: AgentPorts,
  env: Environment,
): Promise<SlurmFiles> {
  const { config, keptSettings } = withKeptApplied(definition);
  const slurmVersion = (await installedVersion(config, env)) ?? (await slurm.version());
  const hooks = hookPrograms(config, env);
  const site = await prologSite(config, hooks, slurmConfPathOf(env));
  const ownSettings = await ownJobSettings(slurmConfPathOf(env));
  return generateSlurmFiles({
    config,
    shapes: definition.shapes,
    keptSettings,
    topology,
    slurmVersion,
    hooks,
    prologSite: site,
    ownSettings,
    topologySite: await readTopologySite(slurmConfPathOf(env)),
  });
}
