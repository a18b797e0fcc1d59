/** A slurmctld that loses its state: no VM that ran a job goes before a person says so, and no alarm is without cause. */
import { ENTRY } from "../../../../shared/core/controller/journal.ts";
import { forgottenIn, REPORT, type Report } from "../../../../shared/core/controller/report.ts";
import { OBJECTS } from "../../../../shared/core/deployment/resources.ts";
import { decodeOr } from "../../../../shared/core/formats/versioned.ts";
import { expandHostlist } from "../../../../shared/core/slurm/hostlist.ts";
import type { Vm } from "../../../../emulator/compute/vm.ts";
import type { VirtualCluster } from "../virtual/cluster.ts";
import type { Stage } from "../stage.ts";
import type { Checking, Deletion } from "./checking.ts";
import { abandonedFromMs, expiredFromMs } from "./grounds.ts";
import { isLive, isUp } from "./witness.ts";

const STEP_MS = 5000;
/** Long enough for the two passes after which such VMs would go as unwanted. */
const PERSON_DELAY_MS = 150_000;
/** A release takes effect with the next report. */
const RELEASE_LIMIT_MS = 120_000;

const HOOK_FAULTS = ["hooks never run", "hooks start slowly"];

function storedReport(cluster: VirtualCluster): Report | undefined {
  return decodeOr(REPORT, cluster.readObject(OBJECTS.report) ?? "", () => undefined);
}

export function loseSlurmState({ cluster, witness }: Stage): void {
  const { slurm, serving } = cluster;
  const reported = new Set(storedReport(cluster)?.jobs.flatMap(({ id, state }) => (state === "RUNNING" ? id : [])));
  for (const [name, vm] of serving) {
    const node = slurm.node(name);
    const isBusy = node?.jobs.some((id) => reported.has(id) && slurm.job(id)?.state === "RUNNING");
    const seenUpAtMs = witness.storyOf(vm)?.seenUp?.readAtMs ?? -Infinity;
    if (node && isUp(node) && isBusy && seenUpAtMs > (witness.endedAtMs.get(name) ?? -Infinity))
      witness.forgotten.add(vm);
  }
  slurm.restartController({ clearState: true });
  witness.stateLostAtMs.push(witness.nowMs);
  witness.noteEnd(slurm.nodes().map(({ name }) => name));
  witness.marks.clear();
}

/**
 * A person has powered the node down, or a job has had it rebooted. Until a report lists the node as forgotten, that
 * hook call is like any other, and nothing says that the VM is not to go.
 */
export function noteOrderedEnd({ cluster, witness }: Pick<Stage, "cluster" | "witness">, name: string): void {
  const report = storedReport(cluster);
  if (report && forgottenIn(report).has(name)) return;
  for (const vm of witness.forgotten) if (vm.name === name) witness.forgotten.delete(vm);
}

/** Returns the check that a VM whose job Slurm has forgotten stays until a person releases it. */
export function watchForgottenVms(checking: Checking): (deletion: Deletion) => void {
  const { cluster, witness, fail } = checking;
  // A node that is up again has registered anew, upon which Slurm has ended the job that it did not know.
  const isBack = (vm: Vm): boolean => {
    const node = cluster.slurm.node(vm.name);
    return node !== undefined && isUp(node);
  };
  const started = new WeakSet<object>();
  cluster.around.observers.push((call) => {
    const { process, name } = call;
    const [object] = call.args;
    for (const vm of witness.forgotten) if (isBack(vm)) witness.forgotten.delete(vm);
    if (name === "spool.append" && witness.forgotten.size > 0) {
      const entry = ENTRY.decode(String(object));
      const lostAtMs = witness.stateLostAtMs.at(-1) ?? 0;
      // Slurm's idle timer also suspends a node that a job took and left again before its resume. If the agent has not
      // been able to report since the loss, nothing can know of it.
      const isIdleSuspend = (node: string): boolean =>
        entry.kind === "suspend" && witness.reportedAtMs < lostAtMs && (witness.resumedAtMs.get(node) ?? 0) < lostAtMs;
      for (const node of entry.kind === "mark" ? [] : expandHostlist(entry.nodes))
        if ((entry.kind === "resume" && entry.isReboot) || isIdleSuspend(node)) noteOrderedEnd(checking, node);
    }
    if (process.kind !== "agent" || name !== "blobs.read" || object !== OBJECTS.report || started.has(process)) return;
    call.onReply = () => started.add(process);
    // A new agent that finds no report has nothing to compare Slurm with.
    if (witness.forgotten.size > 0 && !storedReport(cluster)) witness.forgotten.clear();
  });
  return ({ vm, from, askedAtMs }) => {
    if (!witness.forgotten.has(vm) || witness.storyOf(vm)?.isHarmed || !isLive({ ...vm, status: from })) return;
    if (Math.min(abandonedFromMs(checking, askedAtMs), expiredFromMs(checking, vm)) > witness.nowMs)
      fail("P10", `${vm.name} was deleted under a job that Slurm had forgotten, and nobody had released it`);
  };
}

/**
 * After the faults, a person answers the alert and gives the jobs up. From then on every alarm is answered at once,
 * since a suspend call that was lost can raise a false one.
 */
export async function releaseForgotten({ cluster, witness, reached }: Stage, fail: Checking["fail"]): Promise<void> {
  const { timeline } = cluster;
  const isListed = (): boolean => storedReport(cluster)?.forgotten !== undefined;
  const wasCallLost =
    HOOK_FAULTS.some((name) => reached.has(name)) ||
    cluster.logs.some(({ source, message }) => source === "hook" && /^(The hook failed|Crashed)/.test(message));
  const hasCause = witness.stateLostAtMs.length > 0 || witness.wasSpoolLost || witness.wasLedgerLost || wasCallLost;
  const release = (report: Report | undefined): void => {
    if (!report?.forgotten) return;
    // Once Slurm has purged the job, a person's power-up of its node looks just like a new job's after a loss.
    const isMistaken = [...forgottenIn(report).keys()].some((name) => witness.poweredUpBusy.has(name));
    if (!hasCause && !isMistaken)
      fail("P10", `${report.forgotten[0]?.nodes} counts as forgotten, and Slurm has lost nothing`);
    cluster.setControls({ lostStateReleasedAt: report.stamp });
  };
  if (witness.stateLostAtMs.length > 0) await timeline.runFor(PERSON_DELAY_MS);
  const isKept = [...witness.forgotten].some((vm) => vm.status === "RUNNING" && !witness.storyOf(vm)?.isHarmed);
  if (isKept && !cluster.logs.some(({ fields, level }) => fields.alert === "lost-state" && level === "error"))
    fail("P10", "Slurm has forgotten running jobs, and no alert says so");
  witness.forgotten.clear();
  release(storedReport(cluster));
  cluster.around.observers.push(({ name, args: [object, text] }) => {
    if (name === "blobs.write" && object === OBJECTS.report) release(REPORT.decode(String(text)));
  });
  for (let waitedMs = 0; waitedMs < RELEASE_LIMIT_MS && isListed(); waitedMs += STEP_MS) await timeline.runFor(STEP_MS);
  if (isListed()) fail("P10", "Nodes are still listed as forgotten after a release");
}
