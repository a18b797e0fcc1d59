import {
  decodeLedger,
  encodeLedger,
  type Ledger,
  type Life,
  noteSighting,
  UNKNOWN_LIFE,
} from "../../core/controller/ledger.ts";
import { REPORT, type Report } from "../../core/controller/report.ts";
import { OBJECTS } from "../../core/deployment/resources.ts";
import { messageOf } from "../../core/machines/failure.ts";
import { decodeOr } from "../../core/formats/all-formats.ts";
import { expandHostlist } from "../../core/slurm/hostlist.ts";
import { groupNodes } from "../../core/slurm/node-groups.ts";
import type { NodeGroup } from "../../core/slurm/node-state.ts";
import { NEVER, type Stamp, stampOf } from "../../core/formats/stamp.ts";
import type { Blob } from "../../ports/blobs.ts";
import type { SpoolContents } from "../../ports/spool.ts";
import { noteItems, savedLedger } from "../state/spooled-calls.ts";
import { takeEpoch } from "./epoch.ts";
import { JobWatch } from "./job-watch.ts";
import { findForgotten, type LastReport } from "./loss-watch.ts";
import { MARK, pruneReported, takeMark, tidySpool } from "./marks.ts";
import type { AgentPorts, AppliedConfig } from "./ports.ts";
import { RecentJobs, REMEMBER_MS } from "./recent-jobs.ts";

/** How many request tokens a report repeats. This is more than can be waiting for a report at one time. */
const ANSWERS_KEPT = 10;
/** Slurm is seldom upgraded, and asking for its version takes a process. */
const SLURM_VERSION_FRESH_MS = 300_000;

/** Writes reports, and keeps the ledger. One `report` runs at a time. */
export class Reporter {
  readonly jobs: JobWatch;
  readonly #ports: AgentPorts;
  readonly #applied: AppliedConfig;
  readonly #beforePrune: () => Promise<void>;
  #published: { blob: Blob; stamp: Stamp } | undefined;
  /** The newest report that was read from the bucket or written to it. It is kept if the object is deleted or damaged. */
  #last: LastReport | undefined;
  /** The ledger that the last report saved, kept to save decoding it again. */
  #saved: { text: string; ledger: Ledger } | undefined;
  #slurm: { version: string; readAtMs: number } | undefined;
  #answers: string[] = [];
  #seenInCloud: Stamp = NEVER;
  readonly #askedAbout = new Map<string, number>();
  readonly #recentJobs = new RecentJobs();

  constructor(ports: AgentPorts, applied: AppliedConfig, beforePrune = (): Promise<void> => Promise.resolve()) {
    this.#beforePrune = beforePrune;
    this.#ports = ports;
    this.jobs = new JobWatch(ports);
    this.#applied = applied;
  }

  request(nodes: string[], token?: string, after: Stamp = NEVER): void {
    this.#seenInCloud = Math.max(this.#seenInCloud, after);
    for (const name of nodes) this.#askedAbout.set(name, this.#ports.clock.nowMs());
    if (token !== undefined) this.#answers = [...this.#answers, token].slice(-ANSWERS_KEPT);
  }

  /** `spares` is the hostlist of the warm spares. */
  async report(spares?: string): Promise<void> {
    const { spool, slurm, blobs, log } = this.#ports;
    const answers = this.#answers;
    const seenInCloud = this.#seenInCloud;
    const { version: configVersion, definition, waiting } = this.#applied();
    const versions = { slurmVersion: await this.#readSlurmVersion(), agentVersion: this.#ports.version };
    const previous = await this.#readPublished();
    const before = await tidySpool(this.#ports, this.#beforePrune);
    const ledgerBefore = before.ledger;
    const mark = await takeMark(
      this.#ports,
      before,
      this.#saved?.text === ledgerBefore ? this.#saved?.ledger : undefined,
    );
    // Reservations are read before nodes, so a node that shows as both reserved and idle cannot have taken a job in
    // between.
    const reservations = await slurm.readReservations();
    // Jobs are read before nodes, so that a job that shows as requeued has the node that caused it in the same report.
    const listed = await slurm.readJobs("all");
    const [states, addresses] = await Promise.all([slurm.readNodes(), this.#readAddresses()]);

    // Read after Slurm, so that it holds every call that Slurm's state could reflect.
    const contents = await spool.read();
    if (contents.ledger !== ledgerBefore || contents.items.find(({ counter }) => counter === mark)?.body !== MARK) {
      throw new Error("The spool was replaced while Slurm was read.");
    }
    const ledger = await this.#ledgerAt(mark, contents, Math.max(previous?.stamp ?? NEVER, seenInCloud));
    const stamp = stampOf(ledger.epoch, mark);
    const allJobs = listed.map(({ facts: _facts, ...job }) => job);
    const reading = { stamp, states, jobs: listed, ledger, items: contents.items };
    const lost = this.#last && (await findForgotten(this.#ports, this.#applied, this.#last, reading));
    const groups = sight(ledger, states, stamp, lost, () => noteItems(ledger, contents.items, log));
    const ledgerText = encodeLedger(ledger);
    await spool.saveLedger(ledgerText);
    this.#saved = { text: ledgerText, ledger };

    const jobs = this.#recentJobs.listFor(stamp, allJobs, contents.items, this.#ports.clock.nowMs());
    const facts = listed.flatMap((job) => job.facts ?? []);
    const queue = this.jobs.look(facts, states, this.#last?.report, stamp);
    const forgotten = lost?.size ? groupNodes(lost) : undefined;
    const applied = { configVersion, definition, waiting, spares, forgotten, queue, agentHost: this.#ports.host };
    const report = { stamp, ...applied, groups, jobs, addresses, answers, reservations, ...versions };
    const text = REPORT.encode(report);
    // The precondition keeps a write that was given up from landing on top of a later one.
    if (!(await blobs.write(OBJECTS.report, text, previous?.blob.version ?? null))) {
      throw new Error("Someone else wrote a report meanwhile. Only one agent may be active.");
    }
    this.#last = { report };
    log.debug("Wrote a report", { stamp });
    await this.#beforePrune();
    await pruneReported(spool, contents.items, mark);
  }

  /**
   * The version of Slurm's client commands. They cannot read an older slurmctld, so no report names a release above the
   * daemon's.
   */
  async #readSlurmVersion(): Promise<string | undefined> {
    const { slurm, clock, log } = this.#ports;
    if (this.#slurm === undefined || Math.abs(clock.nowMs() - this.#slurm.readAtMs) > SLURM_VERSION_FRESH_MS) {
      try {
        this.#slurm = { version: await slurm.version(), readAtMs: clock.nowMs() };
      } catch (error) {
        log.debug("Could not read Slurm's version", { error: messageOf(error) });
      }
    }
    return this.#slurm?.version;
  }

  async #readPublished(): Promise<{ blob: Blob; stamp: Stamp } | undefined> {
    const { blobs, log } = this.#ports;
    const blob = await blobs.read(OBJECTS.report, this.#published?.blob);
    if (blob === this.#published?.blob) return this.#published;
    const report = blob && decodeOr(REPORT, blob.text, (error) => log.warn(error.message));
    if (blob && report) this.#last = { report, writtenAtMs: blob.writtenAtMs };
    this.#published = blob && { blob, stamp: report?.stamp ?? NEVER };
    return this.#published;
  }

  /**
   * The ledger with every entry up to the mark. A new epoch begins if the ledger is lost, or the mark's stamp would not
   * be above `published`.
   */
  async #ledgerAt(mark: number, contents: SpoolContents, published: Stamp): Promise<Ledger> {
    const { log } = this.#ports;
    // The cached ledger is about to be changed in place, so it is dropped here and cached again only once it has been
    // saved.
    const known = this.#saved;
    this.#saved = undefined;
    const decode = (text: string): Ledger => (text === known?.text ? known.ledger : decodeLedger(text));
    const saved = savedLedger(contents, log, undefined, decode);
    if (saved && saved.through < mark && published < stampOf(saved.epoch, mark)) {
      const earlier = contents.items.filter(({ counter }) => counter <= mark);
      return noteItems(saved, earlier, log);
    }
    if (contents.ledger !== undefined && !saved)
      log.error("The spool's ledger is unreadable or ahead of its entries", { alert: "damaged-spool" });
    const epoch = await takeEpoch(this.#ports, Math.max(published, stampOf(saved?.epoch ?? 0, 0)));
    return { epoch, since: mark, through: mark, lives: reasonsIn(this.#published?.blob) };
  }

  async #readAddresses(): Promise<Report["addresses"]> {
    const nowMs = this.#ports.clock.nowMs();
    for (const [name, atMs] of this.#askedAbout)
      if (Math.abs(nowMs - atMs) > REMEMBER_MS) this.#askedAbout.delete(name);
    return this.#askedAbout.size === 0 ? [] : this.#ports.slurm.readAddresses([...this.#askedAbout.keys()]);
  }
}

/**
 * What a new ledger takes over from the last report: whose each Reason was seen to be. Slurm's state alone may no longer
 * tell, once a power-down has cleared the DRAIN or a reconfigure has changed the Reason's user.
 */
function reasonsIn(blob: Blob | undefined): Map<string, Life> {
  const lives = new Map<string, Life>();
  for (const { nodes, life } of (blob && decodeOr(REPORT, blob.text, () => undefined))?.groups ?? []) {
    const { isSetByPerson, reason } = life;
    if (!isSetByPerson && reason === undefined) continue;
    const kept = { ...UNKNOWN_LIFE, isSetByPerson, reason };
    for (const name of expandHostlist(nodes)) lives.set(name, kept);
  }
  return lives;
}

/** Notes what Slurm showed, then the calls that came after the stamp, and pairs each node's state with its life. */
function sight(
  ledger: Ledger,
  states: NodeGroup[],
  stamp: Stamp,
  forgotten: ReadonlyMap<string, unknown> | undefined,
  noteLaterCalls: () => void,
): Report["groups"] {
  const expanded = states.map(({ nodes, ...state }) => ({ names: expandHostlist(nodes), state }));
  for (const { names, state } of expanded) {
    // A forgotten node's life does not end, so that a resume of it asks for no new VM.
    const lost = forgotten?.size ? names.filter((name) => forgotten.has(name)) : [];
    const known = lost.length > 0 ? names.filter((name) => !forgotten?.has(name)) : names;
    noteSighting(ledger.lives, lost, state, stamp, { keepsLife: true });
    noteSighting(ledger.lives, known, state, stamp);
  }
  noteLaterCalls();
  return expanded.flatMap(({ names, state }) =>
    groupNodes(names.values().map((name) => [name, ledger.lives.get(name) ?? UNKNOWN_LIFE] as const)).map(
      ({ nodes, ...life }) => ({ nodes, state, life }),
    ),
  );
}
