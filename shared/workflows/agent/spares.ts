import type { LimitFunction } from "p-limit";
import { backoffMs } from "../../core/backoff.ts";
import type { Config } from "../../core/config/types.ts";
import { compressHostlist, expandHostlist } from "../../core/slurm/hostlist.ts";
import { nodesetNameOf } from "../../core/slurm/names.ts";
import { isAllocated, type NodeState } from "../../core/slurm/node-state.ts";
import { type Pool, poolOf, resetPeriodMs, type Wanted, wantedSpares } from "../../core/spares/pool.ts";
import { type Standing, standingOf } from "../../core/spares/standing.ts";
import { readControls } from "../operator/controls.ts";
import { withoutClosed } from "./change/closed-nodes.ts";
import type { AgentPorts, AppliedConfig } from "./ports.ts";

/** How often Slurm is read while spares are wanted. A job that takes an idle node calls no hook. */
const LOOK_MS = 2000;
/** Where reading Slurm is slow, the rest is this many times as long as the read, to leave slurmctld to its jobs. */
const REST_FACTOR = 5;
/** Well within the minute that a spare has left when its reset falls due. */
const LONGEST_REST_MS = 20_000;
/** A long rest is safe where no nodeset has spares: a new configuration ends it. */
const UNUSED_MS = 600_000;
/** The wait after a spare could not be had. It starts at `tuning.cooldown_seconds`, within these bounds. */
const RETRY_MS = { least: 5000, longest: 900_000 } as const;

/** What is remembered of a nodeset's spares. A new agent finds its spares again in Slurm's state. */
interface Memory {
  /** How each spare stood at the last look. */
  spares: Map<string, Standing>;
  /** For each node, a time since which Slurm has restarted its idle time: by a job, a boot or a reset. */
  activeAtMs: Map<string, number>;
  failures: number;
  /** The nodes whose spare did not come up, the latest last. The fault may be the node's own, so others go first. */
  failed: Set<string>;
  retryAtMs: number;
}

/** Slurm counts a node's idle time from the end of its job or its boot. */
function isActive(state: NodeState | undefined): boolean {
  return state !== undefined && (isAllocated(state) || state.flags.includes("POWERING_UP"));
}

/**
 * Keeps each nodeset's warm spares. It asks Slurm to power them up, so that their VMs are made and deleted like any
 * other, and resets their idle time, so that Slurm keeps them. Without the agent they go at SuspendTime.
 *
 * SuspendExcNodes is not used: 22.05 needs a reconfigure to change it, later releases count busy nodes towards its
 * `NODES:N`, and nodes named in it would run for as long as the agent was down.
 */
export class SpareKeeper {
  readonly #ports: AgentPorts;
  readonly #applied: AppliedConfig;
  readonly #inTurn: LimitFunction;
  readonly #onChange: () => void;
  readonly #memories = new Map<string, Memory>();

  /** `inTurn` keeps a read of Slurm and the change that rests on it apart from the commands. */
  constructor(ports: AgentPorts, applied: AppliedConfig, inTurn: LimitFunction, onChange: () => void) {
    this.#inTurn = inTurn;
    this.#ports = ports;
    this.#applied = applied;
    this.#onChange = onChange;
  }

  /** The present spares as a hostlist, if there are any. */
  get nodes(): string | undefined {
    return (
      compressHostlist([...this.#memories.values()].flatMap(({ spares }) => [...spares.keys()]).sort()) || undefined
    );
  }

  /** Looks after every nodeset once, and returns how long to rest. */
  async look(): Promise<number> {
    const { clock } = this.#ports;
    const { config } = this.#applied();
    const before = this.nodes;
    const wanted = wantedSpares(config, clock.nowMs());
    for (const name of this.#memories.keys())
      if (!wanted.some(({ nodeset }) => nodeset.nodeset_name === name)) this.#memories.delete(name);
    let busyMs = 0;
    if (wanted.length > 0) {
      const pools = await this.#inTurn(async () => {
        const startMs = clock.nowMs();
        const kept = await this.#keep(config, wanted);
        busyMs = clock.nowMs() - startMs;
        return kept;
      });
      await this.#powerUp(pools);
    }
    if (this.nodes !== before) this.#onChange();
    if (Object.values(config.nodeset).every(({ warm_spares }) => warm_spares === undefined)) return UNUSED_MS;
    const periodsMs = wanted.map(({ nodeset }) => resetPeriodMs(config, nodeset));
    return Math.min(Math.max(LOOK_MS, busyMs * REST_FACTOR), LONGEST_REST_MS, ...periodsMs);
  }

  /** The functions have given up these spares, so their nodesets wait before they ask for more. */
  noteGivenUp(nodes: string): void {
    const { config } = this.#applied();
    for (const name of new Set(expandHostlist(nodes).map((node) => nodesetNameOf(config, node) ?? "")))
      this.#backOff(name);
  }

  /** Finds each nodeset's spares, resets their idle time where that is due, and returns the pools that may grow. */
  async #keep(config: Config, wanted: Wanted[]): Promise<Map<Memory, Pool>> {
    const { slurm, clock } = this.#ports;
    const nowMs = clock.nowMs();
    const states = await this.#read(wanted.flatMap(({ names }) => names));
    const short = new Map<Memory, Pool>();
    const toReset = new Map<string, Memory>();
    for (const { nodeset, names, count } of wanted) {
      const memory = this.#recall(nodeset.nodeset_name, states);
      const standing = (node: string): [string, Standing] => {
        const state = states.get(node);
        return [node, state ? standingOf(state) : "other"];
      };
      const pool = poolOf(names.map(standing), count, new Set(memory.spares.keys()));
      const spares = new Map(pool.kept.map(standing));
      for (const node of names) if (isActive(states.get(node))) memory.activeAtMs.set(node, nowMs);
      const periodMs = resetPeriodMs(config, nodeset);
      // A node that this agent never saw active may be close to its SuspendTime.
      for (const [node, is] of spares)
        if (is === "ready" && Math.abs(nowMs - (memory.activeAtMs.get(node) ?? 0)) >= periodMs)
          toReset.set(node, memory);
      memory.spares = spares;
      // A wait that ends too far ahead was set before the clock was put back.
      const isWaiting = memory.retryAtMs > nowMs && memory.retryAtMs - nowMs <= RETRY_MS.longest;
      if (!isWaiting && pool.missing > 0 && pool.candidates.length > 0) short.set(memory, pool);
    }
    if (toReset.size === 0) return short;
    // No other update restarts the idle time. Slurm refuses this one under a job, but lets it clear a DOWN or a DRAIN.
    const refused = new Set(await slurm.setState([...toReset.keys()], { state: "idle", ifReady: true }));
    for (const [node, memory] of toReset) if (!refused.has(node)) memory.activeAtMs.set(node, nowMs);
    return short;
  }

  /** The nodeset's memory, after noting whether the spares that were booting have come up. */
  #recall(nodeset: string, states: Map<string, NodeState>): Memory {
    const memory: Memory = this.#memories.get(nodeset) ?? {
      spares: new Map(),
      activeAtMs: new Map(),
      failures: 0,
      failed: new Set(),
      retryAtMs: 0,
    };
    this.#memories.set(nodeset, memory);
    for (const [node, was] of memory.spares) {
      const state = states.get(node);
      if (was !== "coming" || !state || isAllocated(state) || standingOf(state) === "coming") continue;
      memory.failed.delete(node);
      if (standingOf(state) === "ready") memory.failures = 0;
      else {
        memory.failed.add(node);
        this.#backOff(nodeset);
      }
    }
    return memory;
  }

  async #powerUp(pools: Map<Memory, Pool>): Promise<void> {
    const { blobs, slurm, log } = this.#ports;
    if (pools.size === 0) return;
    // This is not read in turn, so that a slow bucket holds up no command.
    const controls = await readControls(blobs);
    if (controls.isPaused) return;
    const held = new Set(expandHostlist(controls.held));
    const chosen = new Map<string, Memory>();
    for (const [memory, { candidates, missing }] of pools) {
      const free = new Set(candidates.filter((node) => !held.has(node)));
      const inOrder = [
        ...[...free].filter((node) => !memory.failed.has(node)),
        ...[...memory.failed].filter((node) => free.has(node)),
      ];
      for (const node of inOrder.slice(0, missing)) chosen.set(node, memory);
    }
    await this.#inTurn(async () => {
      // Slurm is read again, since a job or a person may have taken a node meanwhile.
      const states = await this.#read(await withoutClosed(slurm, [...chosen.keys()]));
      const names = [...states].flatMap(([node, state]) => (standingOf(state) === "off" ? node : []));
      if (names.length === 0) return;
      await slurm.setState(names, { state: "power_up" });
      for (const node of names) chosen.get(node)?.spares.set(node, "coming");
      log.info("Powered up warm spares", { nodes: compressHostlist(names) });
    });
  }

  async #read(names: string[]): Promise<Map<string, NodeState>> {
    const groups = await this.#ports.slurm.readNodes(names);
    return new Map(groups.flatMap((group) => expandHostlist(group.nodes).map((node) => [node, group] as const)));
  }

  #backOff(nodeset: string): void {
    const { clock, log } = this.#ports;
    const memory = this.#memories.get(nodeset);
    if (!memory || memory.retryAtMs > clock.nowMs()) return;
    const first = Math.max(RETRY_MS.least, this.#applied().config.tuning.cooldown_seconds * 1000);
    const waitMs = backoffMs({ first, longest: RETRY_MS.longest }, memory.failures++);
    memory.retryAtMs = clock.nowMs() + waitMs;
    log.info("Waiting before more warm spares are powered up", { nodeset, seconds: waitMs / 1000 });
  }
}
