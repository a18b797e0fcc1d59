import type { Environment } from "../../../shared/adapters/connection.ts";
import { liveStatus } from "../../../shared/adapters/slurm/live-status.ts";
import { readLiveSlurm } from "../../../shared/adapters/slurm/live-story.ts";
import { withPilots } from "../../../shared/core/config/sides.ts";
import { ENTRY } from "../../../shared/core/controller/journal.ts";
import { REPORT } from "../../../shared/core/controller/report.ts";
import { OBJECTS } from "../../../shared/core/deployment/resources.ts";
import { decodeOr } from "../../../shared/core/formats/all-formats.ts";
import { findNode } from "../../../shared/core/slurm/names.ts";
import type { AgentPorts, AppliedConfig } from "../../../shared/workflows/agent/ports.ts";
import { readStandings } from "../../../shared/workflows/state/budgets.ts";
import { readFleetStatus } from "../../../shared/workflows/state/fleet-status.ts";
import { tellStory } from "../../../shared/workflows/operator/why.ts";
import type { Sources } from "./sources.ts";

/** What a running agent can read: Slurm, its spool and the bucket. */
export function agentSources({ blobs, spool, clock }: AgentPorts, applied: AppliedConfig, env: Environment): Sources {
  const isCall = (body: string): boolean => decodeOr(ENTRY, body, () => undefined)?.kind !== "mark";
  return {
    cluster: applied().config.slurm_cluster_name,
    appliedVersion: () => applied().version,
    nodesetOf: (node) => findNode(withPilots(applied().config), node)?.nodeset.nodeset_name,
    slurm: () => liveStatus({ binDir: applied().config.slurm_bin_dir, env }),
    fleet: () => readFleetStatus(blobs),
    report: () => blobs.read(OBJECTS.report).then((blob) => blob && REPORT.decode(blob.text)),
    budgets: () => readStandings(blobs, applied().config, clock.nowMs()),
    story: (subject) =>
      tellStory(blobs, applied().config, subject, undefined, (question) =>
        readLiveSlurm({ binDir: applied().config.slurm_bin_dir, env }, question),
      ),
    spoolDepth: async () => (await spool.read()).items.filter(({ isSent, body }) => !isSent && isCall(body)).length,
    nowMs: () => clock.nowMs(),
  };
}
