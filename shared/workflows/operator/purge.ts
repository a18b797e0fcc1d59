import { describeFailure, InputError, isPermanent, messageOf } from "../../core/machines/failure.ts";
import { queueMembership } from "../../core/fleet/flex/queue-cleanup.ts";
import { recordVmGone } from "../../core/fleet/intake/apply-sighting.ts";
import { DELETE_PATIENCE_MS } from "../../core/fleet/removal/deletes.ts";
import type { Situation } from "../../core/fleet/situation.ts";
import { compressHostlist } from "../../core/slurm/hostlist.ts";
import type { Cloud } from "../cloud.ts";
import { purgePlacements } from "./purge-placements.ts";
import { PAUSE_NOTICE_MS } from "../steps/run.ts";
import { unseenPilots } from "./agents-pilots.ts";
import { readControls, setPaused } from "./controls.ts";
import { Inventory, type Stock } from "./inventory.ts";

const LOOK_PERIOD_MS = 2000;
/** A function that read the controls just before the pause has recorded its claim by then, or will see the pause. */
const PAUSE_SETTLE_MS = PAUSE_NOTICE_MS + 1000;
/** A purge gives up after this long without progress, while it waits for VMs to go or creates to end. */
const WORK_PATIENCE_MS = 600_000;
/** The same while only failed reads are left. A read quota is renewed within this time. */
const DOUBT_PATIENCE_MS = 65_000;

type StockVm = Stock["vms"][number];

export interface PurgeOutcome {
  isConfirmed: boolean;
  /** Nothing of ours is left, and every read that says so succeeded. */
  isComplete: boolean;
  deleted: StockVm[];
  remaining: StockVm[];
  problems: string[];
}

/**
 * Shows `confirm` what the cluster has in the cloud. If it agrees, pauses the cluster, and deletes until nothing is
 * left or there is no more progress. `pilots` gives access to the pilots, if the cluster has any.
 * `onProgress` is told after each look how many machines have gone.
 */
export async function purge(
  cloud: Cloud,
  confirm: (stock: Stock) => Promise<boolean>,
  pilots?: Cloud,
  onProgress?: (part: { done: number; total: number }) => void,
): Promise<PurgeOutcome> {
  await readControls(cloud.ports.blobs);
  const situation = await cloud.readSituation();
  if (situation.config.mode === "shadow") {
    throw new InputError(
      "In shadow mode the VMs are another autoscaler's, and nothing is deleted. Stop that one, and set mode: active.",
    );
  }
  const sides = [{ side: cloud, inventory: new Inventory(cloud) }];
  const crossCheck = (zones: Set<string>): Promise<string[]> => unseenPilots(cloud.ports.blobs, zones);
  if (pilots) sides.push({ side: pilots, inventory: new Inventory(pilots, crossCheck) });
  const stocks = await Promise.all(
    sides.map(async ({ side, inventory }) => inventory.look(side === cloud ? situation : await side.readSituation())),
  );
  const stock: Stock = {
    vms: stocks.flatMap(({ vms }) => vms),
    creates: stocks.flatMap(({ creates }) => creates),
    queues: stocks.flatMap(({ queues }) => queues),
    doubts: stocks.flatMap(({ doubts }) => doubts),
  };
  if (!(await confirm(stock)))
    return { isConfirmed: false, isComplete: false, deleted: [], remaining: stock.vms, problems: stock.doubts };
  await setPaused(cloud.ports, true);
  const seen = new Set<string>();
  const onLook = (vms: StockVm[]): void => {
    for (const { id } of vms) seen.add(id);
    const gone = [...seen].filter((id) => sides.some(({ inventory }) => inventory.goneIds.has(id)));
    onProgress?.({ done: gone.length, total: seen.size });
  };
  onLook(stock.vms);
  const outcomes = await Promise.all(sides.map(({ side, inventory }) => new Sweep(side, inventory).run(onLook)));
  return {
    isConfirmed: true,
    isComplete: outcomes.every(({ isComplete }) => isComplete),
    deleted: outcomes.flatMap(({ deleted }) => deleted),
    remaining: outcomes.flatMap(({ remaining }) => remaining),
    problems: outcomes.flatMap(({ problems }) => problems),
  };
}

/** Looks and deletes in turns, for the VMs or for the pilots. */
class Sweep {
  readonly #cloud: Cloud;
  readonly #inventory: Inventory;
  /** By id, the last delete call for each VM. */
  readonly #calls = new Map<string, { vm: StockVm; againAtMs: number; refusal?: string }>();

  constructor(cloud: Cloud, inventory: Inventory) {
    this.#cloud = cloud;
    this.#inventory = inventory;
  }

  async run(onLook: (vms: StockVm[]) => void): Promise<PurgeOutcome> {
    const { clock } = this.#cloud.ports;
    const pausedAtMs = clock.nowMs();
    let moved = { progress: this.#inventory.progress, atMs: pausedAtMs };
    for (;;) {
      const situation = await this.#cloud.readSituation();
      if (!situation.controls.isPaused)
        throw new Error(
          "Someone ended the pause, so the purge has stopped and VMs or pilots may be left. Run it again.",
        );
      const stock = await this.#inventory.look(situation);
      onLook(stock.vms);
      await this.#delete(stock.vms);
      for (const queue of stock.queues) {
        await this.#cloud.ports.capacity
          .dismantle?.(queue)
          .catch((error: unknown) => stock.doubts.push(`A managed group cannot be removed (${messageOf(error)})`));
      }
      await Promise.all(
        stock.creates.map((create) =>
          this.#inventory
            .follow(create)
            .catch((error: unknown) =>
              stock.doubts.push(`A create operation cannot be followed (${messageOf(error)})`),
            ),
        ),
      );
      const { progress } = this.#inventory;
      if (progress !== moved.progress) moved = { progress, atMs: clock.nowMs() };
      const isWaiting =
        stock.creates.length > 0 ||
        stock.queues.length > 0 ||
        stock.vms.some(({ id }) => this.#calls.get(id)?.againAtMs !== Infinity);
      const isSettled = !isWaiting && stock.doubts.length === 0 && situation.nowMs - pausedAtMs >= PAUSE_SETTLE_MS;
      if (isSettled || clock.nowMs() - moved.atMs > (isWaiting ? WORK_PATIENCE_MS : DOUBT_PATIENCE_MS)) {
        await this.#closeRecords(situation);
        stock.doubts.push(...(await purgePlacements(this.#cloud)));
        return this.#outcome(stock);
      }
      await clock.sleep(LOOK_PERIOD_MS);
    }
  }

  async #delete(vms: StockVm[]): Promise<void> {
    const { capacity, clock, log } = this.#cloud.ports;
    const due = vms.filter(({ id }) => (this.#calls.get(id)?.againAtMs ?? 0) <= clock.nowMs());
    if (due.length === 0) return;
    const fresh = due.flatMap(({ id, name }) => (this.#calls.has(id) ? [] : name));
    if (fresh.length > 0) log.info("Deleting", { nodes: compressHostlist(new Set(fresh)) });
    const targets = due.map((vm) => ({ ...vm, ...queueMembership(vm) }));
    const removals = await capacity.remove(targets, { isPurge: true });
    for (const [at, vm] of due.entries()) {
      const removal = removals[at];
      if (removal?.kind === "absent") this.#inventory.goneIds.add(vm.id);
      const failure = removal?.kind === "refused" ? removal.failure : undefined;
      const waitMs = !failure ? DELETE_PATIENCE_MS : isPermanent(failure) ? Infinity : LOOK_PERIOD_MS;
      this.#calls.set(vm.id, { vm, againAtMs: clock.nowMs() + waitMs, refusal: failure && describeFailure(failure) });
    }
  }

  /**
   * Removes the deleted VMs from the records. They would otherwise be billed through the pause, and one that was
   * booting would count as a failed boot.
   */
  async #closeRecords(situation: Situation): Promise<void> {
    const { records, ports } = this.#cloud;
    try {
      if (!(await records.read())) return;
      await records.transact((fleet) => {
        for (const [name, { vms }] of fleet.records()) {
          for (const { id } of vms) if (this.#inventory.goneIds.has(id)) recordVmGone(fleet, name, id, situation);
        }
      });
    } catch (error) {
      ports.log.warn("Could not update Firestore; a pass after the pause will", { error: messageOf(error) });
    }
  }

  #outcome({ creates, queues, doubts, vms }: Stock): PurgeOutcome {
    const isGone = ({ id }: StockVm): boolean => this.#inventory.goneIds.has(id);
    const called = [...this.#calls.values()].map(({ vm }) => vm);
    const remaining = [...new Map([...called, ...vms].map((vm) => [vm.id, vm])).values()].filter((vm) => !isGone(vm));
    const problems = [
      ...remaining.map(({ id, name }) => `${name}: ${this.#calls.get(id)?.refusal ?? "it was not seen to go"}`),
      ...(creates.length > 0 ? [`${creates.length} create operations have not ended`] : []),
      ...queues.map(({ handle }) => `${handle} or its template is left`),
      ...doubts,
    ];
    return {
      isConfirmed: true,
      isComplete: problems.length === 0,
      deleted: called.filter(isGone),
      remaining,
      problems,
    };
  }
}
