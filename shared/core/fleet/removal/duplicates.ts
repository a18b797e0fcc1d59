import type { Command } from "../../controller/commands.ts";
import { compressHostlist } from "../../slurm/hostlist.ts";
import type { FleetDraft } from "../records/draft.ts";
import type { Vm } from "../records/schema.ts";
import { hasForgottenVm } from "./lost-state.ts";
import { markUseless } from "./removal-gate.ts";
import { freshReport, hasRunningJob, type Situation } from "../situation.ts";
import { workingVms } from "../records/vm-state.ts";

/**
 * How long a booting node may have two VMs: two sync passes. After that, one goes even though Slurm has not settled on
 * either.
 */
const BOOT_PATIENCE_MS = 120_000;

/**
 * Of two working VMs for one node, marks the one that Slurm does not use. Where that is unclear, it returns a command
 * that asks the agent for the node's address, and the next pass decides.
 */
export function resolveDuplicates(fleet: FleetDraft, situation: Situation): Command[] {
  const unclear: string[] = [];
  for (const [name, record] of fleet.records()) {
    // Stryker disable next-line ConditionalExpression: the count only spares the work below
    if (record.vms.length < 2) continue;
    if (record.wish.want === "gone") continue;
    const working = workingVms(record);
    if (working.length < 2) continue;
    const running = working.filter((vm) => vm.state !== "starting");
    const report = freshReport(situation);
    // Until the node is up, either VM's slurmd may be the one that registers.
    const isBooting = report?.nodes.get(name)?.state.flags.includes("POWERING_UP") ?? true;
    const isSettled = !isBooting || working.every((vm) => situation.nowMs - vm.createdAtMs >= BOOT_PATIENCE_MS);
    const reported = isSettled ? report?.addresses.get(name) : undefined;
    // Slurm may have neither address. A running job can then be on either VM, so the choice waits for its end.
    const isGuess = !working.some((vm) => vm.address === reported);
    const mayRunJob = hasRunningJob(situation, name, record.wish) || hasForgottenVm(name, record, situation);
    const address = isGuess && mayRunJob ? undefined : reported;
    // Stryker disable next-line OptionalChaining: the length has been checked
    const keeper = running.length === 1 && running[0]?.isRegistered ? running[0] : keeperOf(working, address);
    if (!keeper) unclear.push(name);
    for (const vm of keeper ? working : []) {
      if (vm === keeper) continue;
      markUseless(fleet, name, vm, "double");
      fleet.note([name], { kind: "alert", code: "double", text: `The node has a second VM, in ${vm.zone}` });
    }
  }
  return unclear.length === 0 ? [] : [{ kind: "report", nodes: compressHostlist(unclear) }];
}

/**
 * The VM to keep. It goes by Slurm's address first: from Slurm 23.11 on, whichever slurmd registers sets that, whatever
 * address we sent.
 */
function keeperOf(working: Vm[], slurmAddress: string | undefined): Vm | undefined {
  if (slurmAddress === undefined) return undefined;
  const running = working.filter((vm) => vm.state !== "starting");
  const oldest = (running.length > 0 ? running : working).reduce((a, b) => (b.createdAtMs < a.createdAtMs ? b : a));
  return working.find(({ address }) => address === slurmAddress) ?? working.find((vm) => vm.isRegistered) ?? oldest;
}
