/** The commands that the records call for: give Slurm a VM's address, fail a node, or begin a cool-down. */
import type { Command } from "../controller/commands.ts";
import { compressHostlist, expandHostlist } from "../slurm/hostlist.ts";
import { nodeNames, nodesetNameOf } from "../slurm/names.ts";
import { groupNodes } from "../slurm/node-groups.ts";
import { reasonText } from "../slurm/reasons.ts";
import type { Stamp } from "../formats/stamp.ts";
import { takeUnsentVerdicts } from "./failure/failure-gate.ts";
import { entryOf, type FleetDraft } from "./records/draft.ts";
import type { NodeRecord, Verdict } from "./records/schema.ts";
import { hasPendingDelete } from "./removal/pending-deletes.ts";
import type { Situation } from "./situation.ts";
import { cooldownOf } from "./failure/cooldown.ts";
import { workingVms } from "./records/vm-state.ts";

function mayLackAddress({ vms }: NodeRecord): boolean {
  return vms.some(({ isRegistered }) => !isRegistered);
}

/** Marks the addresses as sent. Those of `incomplete` nodes wait: their job still lacks VMs, and may be rolled back. */
export function addressCommands(fleet: FleetDraft, incomplete: Set<string>): Command[] {
  const byLife = new Map<Stamp, Extract<Command, { kind: "address" }>>();
  for (const [node, record] of fleet.records(mayLackAddress)) {
    const { want, stamp: life } = record.wish;
    if ((want !== "boot" && want !== "up") || record.verdict || incomplete.has(node)) continue;
    const [vm, double] = workingVms(record);
    // If the node is up on a VM that no launch of ours made, Slurm has that VM's address already.
    if (!vm?.address || double || vm.isRegistered || vm.state !== "running" || (want === "up" && !vm.isClaimed))
      continue;
    fleet.updateVm(node, vm.id, { isRegistered: true });
    const command = byLife.get(life) ?? { kind: "address", life, addresses: [] };
    command.addresses.push({ node, address: vm.address, madeAtMs: vm.createdAtMs, call: record.wish.call });
    byLife.set(life, command);
  }
  return [...byLife.values()];
}

/**
 * Marks the verdicts as sent. A cool-down's commands come first, or Slurm would give the requeued job the next node of
 * the same nodeset.
 */
export function failCommands(fleet: FleetDraft, situation: Situation): Command[] {
  const unsent: [string, Verdict & { wasBooting: boolean; sparesBusy?: true }][] = [];
  for (const [name, { wish, vms }, verdict] of takeUnsentVerdicts(fleet, situation)) {
    unsent.push([
      name,
      {
        ...verdict,
        address: undefined,
        graceUntilMs: undefined,
        guessedAtMs: undefined,
        sparesBusy: verdict.graceUntilMs !== undefined || vms.some(hasPendingDelete) || undefined,
        life: pastResume(name, Math.max(verdict.life, wish.stamp), situation),
        wasBooting: wish.want === "boot",
      },
    ]);
  }
  const nodesets = new Set(unsent.map(([name]) => nodesetNameOf(situation.config, name) ?? ""));
  const cooldowns = [...nodesets].flatMap((name) => {
    const nodeset = entryOf(situation.config.nodeset, name);
    return nodeset ? cooldownCommands(fleet, name, nodeNames(situation.config, nodeset), situation) : [];
  });
  const fails = groupNodes(unsent).map(
    ({ nodes, life, code, text, evenIfUp, sparesBusy, holdJob, wasBooting }): Command => ({
      kind: "fail",
      nodes,
      life,
      reason: reasonText(code, text),
      evenIfUp,
      sparesBusy,
      addresses:
        evenIfUp && wasBooting
          ? expandHostlist(nodes).flatMap((name) => fleet.get(name)?.verdict?.address ?? [])
          : undefined,
      holdJob,
      call: sharedCall(fleet, nodes),
    }),
  );
  return [...cooldowns, ...fails];
}

/**
 * The agent drops a `fail` from before a repeated resume of the node. The wish lacks that resume's stamp if its message
 * was lost and no pass saw it, so the stamp is taken from the report.
 */
function pastResume(name: string, stamp: Stamp, { report }: Situation): Stamp {
  const life = report?.nodes.get(name)?.life;
  return life?.resumedAt !== undefined && life.endedAt <= stamp ? Math.max(stamp, life.resumedAt) : stamp;
}

function sharedCall(fleet: FleetDraft, nodes: string): Stamp | undefined {
  const calls = new Set(expandHostlist(nodes).map((name) => fleet.get(name)?.wish.call));
  return calls.size === 1 ? [...calls][0] : undefined;
}

/** If the nodeset is cooling down, the `rest` command that sets the powered-down ones of these nodes DOWN. */
export function cooldownCommands(fleet: FleetDraft, nodeset: string, names: string[], situation: Situation): Command[] {
  const cooldown = cooldownOf(fleet, nodeset, situation);
  if (!cooldown) return [];
  return [
    {
      kind: "rest",
      nodes: compressHostlist(names),
      reason: reasonText(cooldown.code, cooldown.text),
      untilMs: cooldown.untilMs,
    },
  ];
}
