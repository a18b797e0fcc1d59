import type { Definition, Stages, Wait } from "../../../core/change/formats.ts";
import { unknownNodesets } from "../../../core/change/impacts.ts";
import { isEqual } from "../../../core/change/key-classes.ts";
import { describeKept, type PresentConf, withKeptLines } from "../../../core/change/kept-lines.ts";
import { concernsJobs, NOTHING_IN_SLURM, planChange, type SlurmNow } from "../../../core/change/plan.ts";
import { waitOf } from "../../../core/change/waits.ts";
import type { LoadedConfig } from "../../../core/config/reading/parse.ts";
import { awaitsSuspend, type Life } from "../../../core/controller/ledger.ts";
import { guardedNodes } from "../../../core/controller/lost-state.ts";
import { InputError } from "../../../core/machines/failure.ts";
import { compressHostlist } from "../../../core/slurm/hostlist.ts";
import type { Slurm } from "../../../ports/slurm.ts";
import type { Spool } from "../../../ports/spool.ts";
import { currentLedger } from "../../state/spooled-calls.ts";
import { ClosedNodes, type ClosingPorts } from "./closed-nodes.ts";
import { lastReport } from "./recall.ts";
import { withShapes } from "./with-shapes.ts";

export type ChangeOutcome =
  | { kind: "unchanged" | "reconfigured" | "restarted" }
  /** Slurm does not run the files yet. With `needsPerson`, it never will without an administrator's help. */
  | { kind: "waiting"; reason: string; needsPerson: boolean };

export interface StagerPorts extends ClosingPorts {
  slurm: Pick<Slurm, "readNodes" | "setState">;
  spool: Pick<Spool, "read">;
  /** Saves the stages durably. From then on the hooks accept every node that the stages name. */
  saveStages(stages: Stages): Promise<unknown>;
  /**
   * One try at having slurmctld run this definition. An `InputError` means that it refused, and runs what it had
   * before.
   */
  changeSlurm(definition: Definition, version: string): Promise<ChangeOutcome>;
  /** Absent where Slurm has no files that another release could have written. */
  readConf?(): Promise<PresentConf>;
}

export type Progress =
  | { kind: "applied"; slurm: string }
  /** `isMoving`: this step changed something, so the next may get further at once. */
  | { kind: "waiting"; waiting: Wait[]; needsPerson: boolean; isMoving: boolean };

/** Takes Slurm from the definition that it has to a configuration, in steps of which none ends a job. */
export class Stager {
  readonly #ports: StagerPorts;
  readonly #closed: ClosedNodes;
  #stages: Stages;
  /** Whether this process has seen Slurm run the applied definition. An upgrade can change the files made from it. */
  #isChecked = false;

  constructor(ports: StagerPorts, stages: Stages) {
    this.#ports = ports;
    this.#stages = stages;
    this.#closed = new ClosedNodes(ports);
  }

  /** The nodesets and partitions that Slurm has now. */
  get definition(): Definition {
    return this.#stages.applied;
  }

  /** Whether Slurm's files on disk are those of `definition`. */
  get isSettled(): boolean {
    return this.#isChecked && !this.#stages.next;
  }

  /** Takes the next step towards this configuration. An `InputError` means that Slurm refused the step. */
  async advance({ config, version }: LoadedConfig): Promise<Progress> {
    const { slurm, log } = this.#ports;
    const resumed = await this.#resume(version);
    const [known, desired] = await withShapes(this.definition, config, this.#ports.blobs);
    const applied = await this.#noteKeptLines(known);
    const now = concernsJobs(applied, desired) ? await this.#readSlurm() : undefined;
    const { target, closed, powerDown, waiting } = planChange(applied, desired, now ?? NOTHING_IN_SLURM);
    const closing = now && (await this.#closed.closeAlso(closed, now.closed));
    if (closing === "refused") return blockedBy(CLOSING_REFUSED, waiting);
    if (powerDown.length > 0) {
      await slurm.setState(powerDown, { state: "power_down" });
      log.info("Powered down idle nodes for a change of the configuration", { nodes: compressHostlist(powerDown) });
    }

    if (unknownNodesets(target).length > 0) return { kind: "waiting", waiting, needsPerson: false, isMoving: false };
    const isNew = !isEqual(target, applied);
    // A step waits until the one before is in a report. If the functions fell two steps behind, a node could be open to
    // jobs while they still take it for other hardware.
    if (isNew && (await this.#closed.isReportBehind(this.definition))) return blockedBy(REPORT_BEHIND, waiting);
    const { next } = this.#stages;
    const isTried = next?.version === version && isEqual(next.definition, target);
    const outcome = (isNew || !this.isSettled) && !isTried ? await this.#switchTo(target, version) : resumed;
    if (outcome?.kind === "waiting") return blockedBy(outcome, waiting);
    if (waiting.length === 0) return { kind: "applied", slurm: outcome?.kind ?? "unchanged" };
    if (!isNew) await this.#closed.openAllBut(closed, this.definition);
    return { kind: "waiting", waiting, needsPerson: false, isMoving: isNew || closing === "changed" };
  }

  /** Opens all closed nodes, unless a change is under way. Returns false if it should be called again soon. */
  async reopen({ isShadow = false } = {}): Promise<boolean> {
    if (this.#stages.next && !isShadow) return true;
    return this.#closed.openAllBut(NOTHING_IN_SLURM.closed, isShadow ? undefined : this.definition);
  }

  /** Forgets the unfinished step after a rollback, when Slurm runs the applied definition again. */
  async dropUnfinished(): Promise<void> {
    if (this.#stages.next) await this.#save({ applied: this.definition });
  }

  /** Finds the lines on disk that another release made differently from the applied definition, and saves them with it. */
  async #noteKeptLines(known: Definition): Promise<Definition> {
    if (this.#stages.next) return known;
    const applied = withKeptLines(known, await this.#ports.readConf?.());
    if (isEqual(applied.kept, known.kept) && isEqual(applied.shapes, known.shapes)) return known;
    await this.#save({ applied });
    if (applied.kept) this.#ports.log.info("Slurm keeps some lines for now", { lines: applied.kept.map(describeKept) });
    return applied;
  }

  /** Tries an unfinished step again. Slurm may run its files already, so nothing can be planned until that is known. */
  async #resume(version: string): Promise<ChangeOutcome | undefined> {
    const { next } = this.#stages;
    if (!next) return undefined;
    // The step may be one that another release began.
    const definition = next.definition.kept
      ? next.definition
      : withKeptLines(next.definition, await this.#ports.readConf?.(), this.definition);
    try {
      return await this.#switchTo(definition, next.version);
    } catch (error) {
      if (!(error instanceof InputError) || next.version === version) throw error;
      this.#ports.log.warn("Slurm refused a step towards an earlier configuration", { error: error.message });
      return undefined;
    }
  }

  async #switchTo(definition: Definition, version: string): Promise<ChangeOutcome> {
    await this.#save({ applied: this.definition, next: { definition, version } });
    const outcome = await this.#ports.changeSlurm(definition, version).catch(async (error: unknown) => {
      if (error instanceof InputError) await this.dropUnfinished();
      throw error;
    });
    if (outcome.kind === "waiting") return outcome;
    await this.#save({ applied: definition });
    this.#isChecked = true;
    return outcome;
  }

  async #save(stages: Stages): Promise<void> {
    await this.#ports.saveStages(stages);
    this.#stages = stages;
  }

  async #readSlurm(): Promise<SlurmNow> {
    const { blobs, queue, slurm, spool, log } = this.#ports;
    // The ledger is read first, so that a node which is resumed meanwhile does not seem to be both awake and powered
    // down.
    const lives = currentLedger(await spool.read(), log)?.lives ?? new Map<string, Life>();
    const unsuspended = new Set([...lives].flatMap(([name, life]) => (awaitsSuspend(life) ? name : [])));
    const closed = await queue.readClosed();
    const report = await lastReport(blobs);
    const nodes = await slurm.readNodes();
    // Until a lost report is replaced, any node that was awake may be one that Slurm has forgotten.
    const guarded = report ? guardedNodes(report, lives, nodes) : unsuspended;
    return { unsuspended, guarded, closed, nodes, jobs: await queue.readQueue() };
  }
}

const CLOSING_REFUSED = {
  reason: "Slurm refused the reservation that keeps new jobs off the changed nodes. See its log.",
  needsPerson: true,
};
const REPORT_BEHIND = { reason: "The last step has yet to be reported.", needsPerson: false, isMoving: true };

function blockedBy(block: { reason: string; needsPerson: boolean; isMoving?: boolean }, waiting: Wait[]): Progress {
  const { reason, needsPerson, isMoving = false } = block;
  return { kind: "waiting", waiting: [...waiting, waitOf("Slurm", reason, [], [])], needsPerson, isMoving };
}
