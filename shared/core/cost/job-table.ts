import { DAY_MS, type Owner } from "../fleet/records/history.ts";
import { append } from "../multimap.ts";
import type { Period } from "./period.ts";

export interface Sum {
  nodeHours: number;
  /** The cost of the hours that have a price. */
  knownCost: number;
  unpricedNodeHours: number;
}

/**
 * Slurm reuses job ids after it loses its state, so a user seen with the same id more than this long before or after a
 * charge may be another job's.
 */
const SAME_JOB_MS = DAY_MS;
const ROWS_PER_BLOCK = 4096;
const NONE = -1;

/** A column of numbers that grows without being copied. */
class Column {
  readonly #blocks: (Float64Array | Int32Array)[] = [];
  readonly #Block: Float64ArrayConstructor | Int32ArrayConstructor;

  constructor(Block: Float64ArrayConstructor | Int32ArrayConstructor) {
    this.#Block = Block;
  }

  get(row: number): number {
    return this.#blocks[Math.floor(row / ROWS_PER_BLOCK)]?.[row % ROWS_PER_BLOCK] ?? 0;
  }

  set(row: number, value: number): void {
    const block = (this.#blocks[Math.floor(row / ROWS_PER_BLOCK)] ??= new this.#Block(ROWS_PER_BLOCK));
    block[row % ROWS_PER_BLOCK] = value;
  }
}

/** The sums of each job and owner. A busy week has a million, so a row is a place in columns, and not an object. */
export class JobTable {
  #size = 0;
  readonly #owners: Owner[] = [];
  /** By user and account, their places in `#owners`. */
  readonly #places = new Map<string | undefined, Map<string | undefined, number[]>>();
  /** By job id, its newest row. `#earlier` leads to its others. */
  readonly #newest = new Map<number, number>();
  readonly #earlier = new Column(Int32Array);
  readonly #job = new Column(Float64Array);
  readonly #owner = new Column(Int32Array);
  /** When the job was first and last seen with this owner, in minutes since 1970. */
  readonly #first = new Column(Int32Array);
  readonly #last = new Column(Int32Array);
  readonly #hours = new Column(Float64Array);
  readonly #cost = new Column(Float64Array);
  readonly #unpriced = new Column(Float64Array);

  /** Notes that the job had this owner at this time, and returns their row. */
  mention(job: number, owner: Owner, { sinceMs, untilMs }: Period): number {
    const [first, last] = [minuteOf(sinceMs), minuteOf(untilMs)];
    let row = this.#newest.get(job) ?? NONE;
    while (row !== NONE && !isSameOwner(this.ownerOf(row), owner)) row = this.#earlier.get(row);
    const isNew = row === NONE;
    if (isNew) {
      row = this.#size++;
      this.#earlier.set(row, this.#newest.get(job) ?? NONE);
      this.#newest.set(job, row);
      this.#job.set(row, job);
    }
    if (isNew || this.ownerOf(row).partition === undefined) this.#owner.set(row, this.#placeOf(owner));
    this.#first.set(row, isNew ? first : Math.min(first, this.#first.get(row)));
    this.#last.set(row, isNew ? last : Math.max(last, this.#last.get(row)));
    return row;
  }

  /** The row of the known owner that the job had nearest to this time, or else its row without an owner. */
  nearest(job: number, period: Period): number {
    let [found, leastGap] = [NONE, minuteOf(SAME_JOB_MS)];
    for (let row = this.#newest.get(job) ?? NONE; row !== NONE; row = this.#earlier.get(row)) {
      const gap = Math.max(
        this.#first.get(row) - minuteOf(period.untilMs),
        minuteOf(period.sinceMs) - this.#last.get(row),
      );
      if (gap < leastGap && this.ownerOf(row).user !== undefined) [found, leastGap] = [row, gap];
    }
    return found === NONE ? this.mention(job, {}, period) : found;
  }

  add(row: number, { nodeHours, knownCost, unpricedNodeHours }: Sum): void {
    this.#hours.set(row, this.#hours.get(row) + nodeHours);
    this.#cost.set(row, this.#cost.get(row) + knownCost);
    if (unpricedNodeHours > 0) this.#unpriced.set(row, this.#unpriced.get(row) + unpricedNodeHours);
  }

  /** The rows that have any time, the most expensive first. */
  rows(): number[] {
    const [hours, cost] = [this.#hours, this.#cost];
    const rows: number[] = [];
    for (let row = 0; row < this.#size; row++) if (hours.get(row) > 0) rows.push(row);
    return rows.sort((a, b) => cost.get(b) - cost.get(a) || hours.get(b) - hours.get(a));
  }

  jobOf(row: number): number {
    return this.#job.get(row);
  }

  /** Rows with equal owners give the same object. */
  ownerOf(row: number): Owner {
    return this.#owners[this.#owner.get(row)] ?? {};
  }

  sumOf(row: number): Sum {
    return {
      nodeHours: this.#hours.get(row),
      knownCost: this.#cost.get(row),
      unpricedNodeHours: this.#unpriced.get(row),
    };
  }

  #placeOf({ user, account, partition }: Owner): number {
    const accounts = this.#places.get(user) ?? new Map<string | undefined, number[]>();
    const known = accounts.get(account)?.find((place) => this.#owners[place]?.partition === partition);
    if (known !== undefined) return known;
    const place = this.#owners.push({ user, account, partition }) - 1;
    append(accounts, account, place);
    this.#places.set(user, accounts);
    return place;
  }
}

/** An earlier release recorded only the user, so a job that ran through an upgrade keeps one row. */
function isSameOwner(a: Owner, b: Owner): boolean {
  if (a.user !== b.user) return false;
  return (
    a.partition === undefined || b.partition === undefined || (a.partition === b.partition && a.account === b.account)
  );
}

function minuteOf(atMs: number): number {
  return Math.floor(atMs / 60_000);
}
