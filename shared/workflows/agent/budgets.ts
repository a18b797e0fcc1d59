import { type FullBudget, type HoldBatch, planHolds } from "../../core/budgets/holds.ts";
import { fullBudgets, type Standing } from "../../core/budgets/standing.ts";
import { messageOf } from "../../core/machines/failure.ts";
import type { SlurmHolds } from "../../ports/slurm-holds.ts";
import { readStandings } from "../state/budgets.ts";
import { BudgetAlerts } from "./budget-alerts.ts";
import type { AgentPorts, AppliedConfig } from "./ports.ts";

/** Well within Slurm's two minutes before a requeued job may start again. A shorter `report_seconds` counts instead. */
const LOOK_MS = 10_000;
/** A long rest is safe without budgets: a new configuration ends it. */
const UNUSED_MS = 600_000;
/** Each different comment takes a call, and Slurm is read again after this many. */
const BATCHES_PER_READ = 50;
/** So that the spend is read again in good time, however long the queue is. */
const READS_PER_LOOK = 10;
/** The wait before a refused change is tried again. */
const RETRY_MS = 60_000;
/** Spend that is unknown for this long is no passing outage, nor a new cluster that waits for its first pass. */
const UNKNOWN_ALERT_MS = 600_000;
const LOGGED_JOBS = 20;

interface Refusal {
  atMs: number;
  error: string;
  isTold: boolean;
}

/** Holds the waiting jobs of full budgets, and releases them. All that it needs to go on is in the jobs' comments. */
export class BudgetKeeper {
  readonly #ports: AgentPorts;
  readonly #slurm: SlurmHolds;
  readonly #applied: AppliedConfig;
  readonly #alerts: BudgetAlerts;
  /** By change and job, those whose batch Slurm refused in part or whole. */
  #refusals = new Map<string, Refusal>();
  /** Whether Slurm is known to have no job with a note, which spares it the reads. */
  #isClear = false;
  #unknown: { sinceMs: number; isTold: boolean } | undefined;

  constructor(ports: AgentPorts, slurm: SlurmHolds, applied: AppliedConfig) {
    this.#ports = ports;
    this.#slurm = slurm;
    this.#applied = applied;
    this.#alerts = new BudgetAlerts(ports);
  }

  /** Looks once, and returns how long to rest. While the spend is unknown it throws, and changes nothing. */
  async look(): Promise<number> {
    const { config } = this.#applied();
    if (config.mode === "shadow") {
      await this.#slurm.setFullBudgets([]);
      return UNUSED_MS;
    }
    const standings = await this.#readStandings();
    // An outage of Slurm must not keep back the alerts, nor one of the bucket the holds.
    const isBehind = await this.#enforce(fullBudgets(standings)).finally(() => this.#alerts.raise(standings));
    if (isBehind) return 0;
    return !config.budgets && this.#isClear ? UNUSED_MS : Math.min(LOOK_MS, config.tuning.report_seconds * 1000);
  }

  async #readStandings(): Promise<Standing[]> {
    const { blobs, clock, log } = this.#ports;
    try {
      const standings = await readStandings(blobs, this.#applied().config, clock.nowMs());
      this.#unknown = undefined;
      return standings;
    } catch (error) {
      this.#unknown ??= { sinceMs: clock.nowMs(), isTold: false };
      if (!this.#unknown.isTold && clock.nowMs() - this.#unknown.sinceMs >= UNKNOWN_ALERT_MS) {
        log.error("The spend is unknown, so budgets stand still", { alert: "budget-unknown", error: messageOf(error) });
        this.#unknown.isTold = true;
      }
      throw error;
    }
  }

  /** Returns whether there is more to do at once. */
  async #enforce(full: FullBudget[]): Promise<boolean> {
    if (full.length > 0) this.#isClear = false;
    // First, since job_submit.lua refuses a release while it takes the budget to be full.
    await this.#slurm.setFullBudgets(full);
    if (this.#isClear) return false;
    const sent = new Set<string>();
    for (let reads = 0; reads < READS_PER_LOOK; reads++) {
      const plan = planHolds(await this.#slurm.readHoldable(), full);
      this.#isClear = full.length === 0 && plan.length === 0;
      const due = this.#withoutRefused(plan, sent);
      if (due.length === 0) return false;
      for (const batch of due.slice(0, BATCHES_PER_READ)) await this.#send(batch, sent);
    }
    return true;
  }

  /** Slurm does not say plainly which jobs of a batch it refused. They are those that still need the same change. */
  #withoutRefused(plan: HoldBatch[], sent: Set<string>): HoldBatch[] {
    const { clock, log } = this.#ports;
    const before = this.#refusals;
    const untold: { job: string; error: string }[] = [];
    this.#refusals = new Map();
    const isDue = (key: string, job: string): boolean => {
      const refusal = before.get(key);
      if (!refusal) return !sent.has(key);
      if (!refusal.isTold) untold.push({ job, error: refusal.error });
      this.#refusals.set(key, { ...refusal, isTold: true });
      return Math.abs(clock.nowMs() - refusal.atMs) >= RETRY_MS;
    };
    const due = plan.map(({ change, ids }) => ({ change, ids: ids.filter((id) => isDue(`${change.kind} ${id}`, id)) }));
    if (untold[0]) {
      const jobs = untold.slice(0, LOGGED_JOBS).map(({ job }) => job);
      const fields = { alert: "budget-refused", count: untold.length, jobs, error: untold[0].error };
      log.error("Slurm refused to change jobs for a budget; going on without", fields);
    }
    return due.filter(({ ids }) => ids.length > 0);
  }

  async #send({ change, ids }: HoldBatch, sent: Set<string>): Promise<void> {
    const { clock, log } = this.#ports;
    const error = await this.#slurm.changeHolds(ids, change);
    for (const key of ids.map((id) => `${change.kind} ${id}`)) {
      sent.add(key);
      if (error === undefined) continue;
      this.#refusals.set(key, { atMs: clock.nowMs(), error, isTold: this.#refusals.has(key) });
    }
    if (change.kind === "comment" || (error !== undefined && ids.length === 1)) return;
    const message = change.kind === "hold" ? "Held jobs for a budget" : "Released jobs from a budget's hold";
    log.info(message, { count: ids.length, jobs: ids.slice(0, LOGGED_JOBS) });
  }
}
