import type { Command } from "../controller/commands.ts";
import { compressHostlist } from "../hostlist.ts";
import type { Fleet } from "./fleet.ts";
import type { NodeRecord, Vm } from "./records.ts";
import { freshReport, type Situation } from "./situation.ts";
import { workingVms } from "./vms.ts";

/** Of two working VMs for one node, the registered one stays. Where the records cannot say which, Slurm is asked. */
export function resolveDoubles(fleet: Fleet, situation: Situation): Command[] {
  const unclear: string[] = [];
  for (const [name, record] of fleet.records()) {
    if (record.vms.length < 2 || record.wish.want === "gone") continue;
    const working = workingVms(record);
    if (working.length < 2) continue;
    const keeper = keeperOf(record, working, freshReport(situation)?.addresses.get(name));
    if (!keeper) unclear.push(name);
    for (const vm of keeper ? working : []) {
      if (vm === keeper) continue;
      fleet.updateVm(name, vm.id, { doom: "double" });
      fleet.note([name], { kind: "alert", code: "double", text: `The node has a second VM, in ${vm.zone}` });
    }
  }
  return unclear.length === 0 ? [] : [{ kind: "report", nodes: compressHostlist(unclear) }];
}

function keeperOf({ wish }: NodeRecord, working: Vm[], slurmAddress: string | undefined): Vm | undefined {
  const registered = working.filter((vm) => vm.isRegistered);
  // Until the node is up, an address that was sent may still be on its way to Slurm.
  if (registered.length === 1 && wish.want === "boot") return registered[0];
  if (slurmAddress === undefined) return undefined;
  const oldest = working.reduce((a, b) => (b.createdAtMs < a.createdAtMs ? b : a));
  return working.find(({ address }) => address === slurmAddress) ?? registered[0] ?? oldest;
}
