import { HEALTH_FAILURES_FOLDER } from "../deployment/resources.ts";
import { REASON_CODES, type ReasonCode } from "../slurm/reasons.ts";

/** What a person can do about each code. Keep this in step with docs/reference/runbook.md. */
const CURES: Record<ReasonCode, (node: string, nodeset: string) => string> = {
  "no-capacity": (_, nodeset) => `If it does not pass, give nodeset ${nodeset} more zones or \`fallbacks\`.`,
  quota: () => "Ask Google for more of the named quota, or submit a smaller job.",
  "cost-cap": () => "Wait for other VMs to go, or raise `max_hourly_cost`.",
  "reservation-closed": () => "Wait for the reservation to begin. After its end, name another one.",
  "breaker-open": (_, nodeset) =>
    `Mend the cause (see consoles/${nodeset}/ in the bucket). To try again at once, run \`slurmburst release ${nodeset}\`.`,
  "name-taken": (node) => `Rename or delete the other VM that is named ${node}.`,
  held: (node) => `Run \`slurmburst release ${node}\`.`,
  "slice-busy": () => "Submit TPU jobs in whole slices.",
  replacing: (node) => `Nothing needs mending. To keep the VM, run \`slurmburst hold ${node}\`.`,
  preempted: () => "To lose less to preemption, add an on-demand fallback, or checkpoint.",
  "host-error": () => "Nothing needs mending: the next VM gets another host.",
  "vm-deleted": (node) => `To remove a VM, use \`scontrol update nodename=${node} state=power_down\`.`,
  "vm-stopped": (node) => `If it repeats, run \`slurmburst hold ${node}\` and look at the VM's disk.`,
  "vm-vanished": () => "Check that the log sink exists and may publish.",
  "low-memory": (_, nodeset) => `Lower RealMemory in the \`node_conf\` of nodeset ${nodeset}.`,
  "boot-failed": () => "Read the VM's object under boot-failures/ in the bucket, and mend the step that it names.",
  "pilot-held": () => "If the pool is only busy, nothing needs mending. Otherwise mend what the hold reason names.",
  "pilot-evicted": () => "Nothing needs mending: the pool took its slot back.",
  "pilot-ended": () => "Give the pilot's reference to `slurmburst pilot output`.",
  "lost-state": () => "Restore Slurm's state, or let the VMs go with `slurmburst release-forgotten`.",
  unhealthy: (node) =>
    `Nothing needs mending. A failed check leaves its evidence in ${HEALTH_FAILURES_FOLDER}${node}-*.txt in the bucket.`,
};

export function cureFor(code: string | undefined, node: string, nodeset: string, noun = "VM"): string | undefined {
  if (code === "no-capacity" && noun === "pilot")
    return `Run \`slurmburst pilot status --nodeset ${nodeset}\` as the agent's user, to see whether the schedd answers.`;
  if (code === "slurm-fault")
    return `If it repeats, run \`slurmburst hold ${node}\` while the node is up, and read slurmd's log on its ${noun}.`;
  if (code === "resume-timeout") {
    const traces = noun === "pilot" ? "pilot's output" : "VM's console";
    return `Look for the ${traces} under consoles/${nodeset}/ in the bucket, or raise the resume timeout.`;
  }
  const known = REASON_CODES.find((each) => each === code);
  return known && CURES[known](node, nodeset);
}
