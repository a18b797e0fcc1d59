/** Follows the nodes that have given up their old VMs, until their new ones have joined. */
import { contentHash } from "../../config/content-hash.ts";
import type { Nodeset } from "../../config/types.ts";
import type { Command } from "../../controller/commands.ts";
import { isPersons } from "../../controller/reason-memory.ts";
import { isInService } from "../../controller/replacing.ts";
import type { SlurmView } from "../../controller/report.ts";
import { compressHostlist, expandHostlist } from "../../slurm/hostlist.ts";
import { findNode, nodeNames } from "../../slurm/names.ts";
import { isOut, powerPhase } from "../../slurm/node-state.ts";
import { releasesOf } from "../../formats/controls.ts";
import { entryOf, type FleetDraft } from "../records/draft.ts";
import type { Rollout } from "../records/head-schema.ts";
import { isEmpty, workingVms } from "../records/vm-state.ts";
import type { Situation } from "../situation.ts";
import { rolloutOf } from "./canary.ts";
import type { Due } from "./due.ts";

/** A create may read the configuration a little before a sync pass that finds it changed. */
const EDIT_LAG_MS = 60_000;

/** One nodeset in one sync pass. */
export interface Scene {
  fleet: FleetDraft;
  report: SlurmView;
  situation: Situation;
  nodeset: Nodeset;
}

/**
 * The nodeset's rollout. It begins anew, with another canary, when a new VM would be made differently, after a new
 * order, and if it has stopped, after a `slurmburst release`.
 */
export function currentRollout({ fleet, report, situation, nodeset }: Scene, due: Due): Rollout {
  const name = nodeset.nodeset_name;
  const { settings, image } = entryOf(fleet.head.blueprints ?? {}, name) ?? {};
  const last = rolloutOf(fleet, name);
  // While VMs are left, an order that is withdrawn is no cause to try again.
  // Stryker disable next-line EqualityOperator,OptionalChaining: a tie gives the same, and the first `?.` guards
  const ordered = due.vms.size > 0 && (last?.ordered ?? 0) > (due.ordered ?? 0) ? last?.ordered : due.ordered;
  const key = contentHash([settings, image, ordered]);
  const releases = releasesOf(situation.controls, name);
  if (last?.key === key && (last.failure?.releases ?? releases) === releases) return stopIfFutile(last, due, releases);
  // Stryker disable next-line StringLiteral: `followRenewals` drops any name that is no node
  const renewing = due.vms.size > 0 ? (last?.renewing ?? "") : "";
  // Stryker disable next-line StringLiteral: `recordProgress` sets the state and the text before they are stored
  return { key, ordered, sinceMs: situation.nowMs, stamp: report.stamp, renewing, state: "", left: 0, text: "" };
}

/** If a VM is stale although it was made during the rollout, so would the next be, and the rollout would never end. */
function stopIfFutile(rollout: Rollout, { vms }: Due, releases: number): Rollout {
  const { failure, stamp, sinceMs } = rollout;
  const [name] =
    [...vms].find(([, vm]) => vm.stale && (vm.generation ?? 0) > stamp && vm.createdAtMs > sinceMs + EDIT_LAG_MS) ?? [];
  if (failure || name === undefined) return rollout;
  return { ...rollout, failure: { text: `The new VM of ${name} is stale itself`, releases, isFutile: true } };
}

/** Whether a VM that was asked for during the rollout is up, and its node in service. */
function hasProof({ fleet, report, situation, nodeset }: Scene, { stamp }: Rollout): boolean {
  return nodeNames(situation.config, nodeset).some((name) => {
    const [record, node] = [fleet.get(name), report.nodes.get(name)];
    if (record?.wish.want !== "up" || !node || !isInService(node)) return false;
    return workingVms(record).some((vm) => (vm.generation ?? 0) > stamp && vm.stale === undefined);
  });
}

/**
 * Drops the nodes that are through from `renewing`. Only a job brings back a node that is not static, so such a node is
 * through when its old VM has gone. The canary alone is powered up without a job, once.
 */
export function followRenewals(
  scene: Scene,
  before: Rollout,
  due: Due,
  isCoolingDown: boolean,
): { rollout: Rollout; commands: Command[] } {
  const { fleet, report, situation, nodeset } = scene;
  const isProven = before.isProven ?? ((!before.failure && hasProof(scene, before)) || undefined);
  const commands: Command[] = [];
  let { poweredUpAt } = before;
  const renewing = expandHostlist(before.renewing).filter((name) => {
    const [node, configured] = [report.nodes.get(name), findNode(situation.config, name)];
    if (!node || !configured || isPersons(node) || due.vms.has(name) || isInService(node)) return false;
    if (configured.isStatic) return true;
    // A flex-start node without a job is powered down again at once.
    if (isProven || nodeset.dws_flex?.enabled || due.vms.size === 0) return false;
    // A power-up that got no VM does not count as the one try.
    if (isCoolingDown) poweredUpAt = undefined;
    const isOff = powerPhase(node.state) === "poweredDown" && !isOut(node.state) && isEmpty(fleet.get(name));
    if (!isOff || isCoolingDown || before.failure) return true;
    if (node.life.endedAt > (poweredUpAt ?? Infinity)) return false;
    poweredUpAt ??= report.stamp;
    fleet.note([name], { kind: "repair", text: "Powering the node up: its new VM is the rollout's canary" });
    commands.push({ kind: "powerUp", nodes: name, life: report.stamp, expected: node.state });
    return true;
  });
  if (renewing.length === 0) poweredUpAt = undefined;
  return { rollout: { ...before, isProven, poweredUpAt, renewing: compressHostlist(renewing) }, commands };
}
