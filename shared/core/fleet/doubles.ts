import type { Command } from "../controller/commands.ts";
import { compressHostlist } from "../hostlist.ts";
import type { Fleet } from "./fleet.ts";
import type { Vm } from "./records.ts";
import { freshReport, type Situation } from "./situation.ts";
import { workingVms } from "./vms.ts";

/** Two passes. A node that has not come up by then is not worth paying twice for. */
const BOOT_PATIENCE_MS = 120_000;

/** Of two working VMs for one node, the registered one stays. One pass asks Slurm which that is, and the next acts. */
export function resolveDoubles(fleet: Fleet, situation: Situation): Command[] {
  const unclear: string[] = [];
  for (const [name, record] of fleet.records()) {
    if (record.vms.length < 2 || record.wish.want === "gone") continue;
    const working = workingVms(record);
    if (working.length < 2) continue;
    const running = working.filter((vm) => vm.state !== "starting");
    const report = freshReport(situation);
    // Until the node is up, either VM's slurmd may be the one that registers.
    const isBooting = report?.nodes.get(name)?.state.flags.includes("POWERING_UP") ?? true;
    const isSettled = !isBooting || working.every((vm) => situation.nowMs - vm.createdAtMs >= BOOT_PATIENCE_MS);
    const address = isSettled ? report?.addresses.get(name) : undefined;
    const keeper = running.length === 1 && running[0]?.isRegistered ? running[0] : keeperOf(working, address);
    if (!keeper) unclear.push(name);
    for (const vm of keeper ? working : []) {
      if (vm === keeper) continue;
      fleet.updateVm(name, vm.id, { doom: "double" });
      fleet.note([name], { kind: "alert", code: "double", text: `The node has a second VM, in ${vm.zone}` });
    }
  }
  return unclear.length === 0 ? [] : [{ kind: "report", nodes: compressHostlist(unclear) }];
}

/** The records cannot say: from Slurm 23.11 on, whichever slurmd registers sets the node's address. */
function keeperOf(working: Vm[], slurmAddress: string | undefined): Vm | undefined {
  if (slurmAddress === undefined) return undefined;
  const running = working.filter((vm) => vm.state !== "starting");
  const oldest = (running.length > 0 ? running : working).reduce((a, b) => (b.createdAtMs < a.createdAtMs ? b : a));
  return working.find(({ address }) => address === slurmAddress) ?? working.find((vm) => vm.isRegistered) ?? oldest;
}
