/** What a launch waits for in the provider's queue. */
import type { Command } from "../../controller/commands.ts";
import { describeFailure, type Failure, neverFits } from "../../machines/failure.ts";
import { expandHostlist } from "../../slurm/hostlist.ts";
import { reasonText } from "../../slurm/reasons.ts";
import type { FleetDraft } from "../records/draft.ts";
import { keptText } from "../records/head-bounds.ts";
import type { Operation } from "../records/head-schema.ts";

/** The wording can change with every attempt, so only the code and the quota tell one cause from another. */
export function isNewCause({ waitsFor: known }: Operation, { code, quota }: Failure): boolean {
  return known?.code !== code || known.quota?.metric !== quota?.metric || known.quota?.limit !== quota?.limit;
}

/** Records a new cause, and returns the command that tells it to the launch's job. */
export function recordWaitCause(fleet: FleetDraft, id: string, cause: Failure): Command[] {
  const operation = fleet.head.operations[id];
  if (!operation || operation.cancelAfterMs !== undefined || !isNewCause(operation, cause)) return [];
  const { code, message, quota } = cause;
  const { nodes, jobId, generation } = operation.launch;
  fleet.put("operations", id, { ...operation, waitsFor: { code, message: keptText(message), quota } });
  const text = `Waiting in the flex-start queue. ${describeFailure(cause)}`;
  fleet.note(expandHostlist(nodes), { kind: "waiting", text, job: jobId });
  const reason = reasonText(cause.kind === "quota" ? "quota" : "no-capacity", text);
  return [{ kind: "explain", nodes, life: generation, reason }];
}

/** The failure of a launch that passes a quota by itself. The provider would let it wait without end. */
export function hopelessWait({ waitsFor, launch }: Operation): Failure | undefined {
  return waitsFor?.quota && neverFits(waitsFor.quota, launch.count) ? { kind: "quota", ...waitsFor } : undefined;
}
