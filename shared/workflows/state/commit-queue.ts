/**
 * Puts the decisions that wait in one process into one commit. Firestore may take only one write a second to the head
 * document, so the number of commits must not grow with the number of requests.
 */
import { backoffMs } from "../../core/backoff.ts";
import type { FleetDraft } from "../../core/fleet/records/draft.ts";
import type { FleetEvent } from "../../core/fleet/records/history.ts";
import type { Clock } from "../../ports/clock.ts";
import { InvalidCommitError } from "../../ports/state-store.ts";
import { MAX_ROUNDS } from "./fleet-loader.ts";

const RACE_BACKOFF_MS = { first: 10, longest: 500 } as const;
/**
 * No further decision joins a commit after this long. On a large cluster each takes a while, and a commit whose read is
 * old loses its race.
 */
const MAX_DECIDING_MS = 250;
/** A commit usually takes under 100 ms. One that takes longer than this has waited for the head document. */
const HELD_UP_MS = 500;
/**
 * How long a process leaves the head document to the others after a commit that had to wait for it. The winner of a race
 * has the newest records first, so a busy one would win them all. This is the document's second, and the time in which a
 * loser reads and commits again.
 */
const GIVE_WAY_MS = 1250;

export interface Decided<T> {
  result: T;
  events: FleetEvent[];
}

/** The stored records, read for one commit. */
export interface Attempt {
  fleet: FleetDraft;
  /** Stores what `fleet` has become. False: another process has committed since the read. */
  commit: () => Promise<boolean>;
}

interface Waiting {
  /** Runs the decision, and returns what hands its result to the caller. */
  decide(fleet: FleetDraft): () => void;
  fail(error: unknown): void;
  lostRaces: number;
  /** The most decisions in a commit that begins with this one. */
  mostInCommit: number;
}

export class CommitQueue {
  readonly #begin: () => Promise<Attempt>;
  readonly #clock: Clock;
  /** In order of arrival. */
  readonly #waiting = new Set<Waiting>();
  #isDraining = false;
  /** No attempt begins before this. */
  #nextAtMs = -Infinity;

  constructor(begin: () => Promise<Attempt>, clock: Clock) {
    this.#begin = begin;
    this.#clock = clock;
  }

  /** Runs `decide` after all that were added before it, and again after each lost race. */
  add<T>(decide: (fleet: FleetDraft) => T): Promise<Decided<T>> {
    const { promise, resolve, reject } = Promise.withResolvers<Decided<T>>();
    const waiting: Waiting = {
      decide: (fleet) => {
        const decided = { result: decide(fleet), events: fleet.events() };
        return () => this.#waiting.delete(waiting) && resolve(decided);
      },
      fail: (error) => this.#waiting.delete(waiting) && reject(error),
      lostRaces: 0,
      mostInCommit: Infinity,
    };
    this.#waiting.add(waiting);
    if (!this.#isDraining) void this.#drain();
    return promise;
  }

  async #drain(): Promise<void> {
    this.#isDraining = true;
    while (this.#waiting.size > 0) {
      const waitMs = Math.min(this.#nextAtMs - this.#steadyMs(), GIVE_WAY_MS);
      if (waitMs > 0) await this.#clock.sleep(waitMs);
      // Chosen before the read, so that no decision runs on records from before it was asked for.
      const [first] = this.#waiting;
      const batch = [...this.#waiting].slice(0, first?.mostInCommit);
      await this.#attempt(batch).catch((error: unknown) => batch.forEach((each) => each.fail(error)));
    }
    this.#isDraining = false;
  }

  async #attempt(batch: Waiting[]): Promise<void> {
    const { fleet, commit } = await this.#begin();
    const answers = this.#decide(batch, fleet);
    if (answers.size === 0) return;
    const sentAtMs = this.#steadyMs();
    let isCommitted: boolean;
    try {
      isCommitted = await commit();
    } catch (error) {
      if (!(error instanceof InvalidCommitError)) throw error;
      // The commit is halved until the decision at fault is alone, so that it fails no other.
      for (const each of answers.keys()) {
        if (answers.size === 1) each.fail(error);
        else each.mostInCommit = Math.ceil(answers.size / 2);
      }
      return;
    }
    const wasHeldUp = this.#steadyMs() - sentAtMs > HELD_UP_MS;
    if (isCommitted) {
      for (const answer of answers.values()) answer();
      if (wasHeldUp) this.#nextAtMs = this.#steadyMs() + GIVE_WAY_MS;
      return;
    }
    let round = 0;
    for (const each of answers.keys()) {
      round = Math.max(round, each.lostRaces++);
      if (each.lostRaces === MAX_ROUNDS)
        each.fail(new Error(`The state in Firestore changed during ${MAX_ROUNDS} commits in a row.`));
    }
    // A loser that Firestore has kept waiting goes on at once, while the winner gives way.
    if (!wasHeldUp) this.#nextAtMs = this.#steadyMs() + this.#clock.random() * backoffMs(RACE_BACKOFF_MS, round);
  }

  /**
   * Gives each decision a branch of its own, so that one which throws leaves no trace. Returns the answers that hold only
   * if `fleet` is committed: those of the decisions that changed it, or saw it changed.
   */
  #decide(batch: Waiting[], fleet: FleetDraft): Map<Waiting, () => void> {
    const answers = new Map<Waiting, () => void>();
    const beganAtMs = this.#steadyMs();
    for (const each of batch) {
      const branch = fleet.branch();
      try {
        const answer = each.decide(branch);
        fleet.merge(branch);
        if (fleet.isChanged) answers.set(each, answer);
        else answer();
      } catch (error) {
        each.fail(error);
      }
      if (this.#steadyMs() - beganAtMs > MAX_DECIDING_MS) break;
    }
    return answers;
  }

  #steadyMs(): number {
    return this.#clock.steadyMs?.() ?? this.#clock.nowMs();
  }
}
