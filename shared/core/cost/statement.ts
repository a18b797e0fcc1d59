import { type Charge, type HistoryPage, HOUR_MS, type Owner } from "../fleet/records/history.ts";
import { chargesOf } from "../fleet/records/packed-charges.ts";
import { append } from "../multimap.ts";
import { JobTable, type Sum } from "./job-table.ts";
import type { Period } from "./period.ts";

export interface Amount extends Sum {
  /** Null if any of the hours has no price. */
  cost: number | null;
}

/** A null `job` is VM time with no job. A null `user` of a job means that no report named one. */
export type JobRow = Amount & Omit<Owner, "user"> & { job: number | null; user: string | null; isSpare?: true };
type OwnerRow<Key extends keyof Owner> = Amount & Record<Key, string | null> & { hasJob: boolean; isSpare?: true };
type Purchase = { nodeset: string; machineType: string; spot: boolean; hourlyCost: number | null };

/** Each table adds up to the total. The time of warm spares has rows of its own, with `isSpare`. */
export interface Statement {
  total: Amount;
  nodesets: (Amount & Purchase)[];
  jobs: JobRow[];
  /** The cheapest jobs, if there are too many to hold as objects. */
  moreJobs?: Amount & { count: number; rows(): Iterable<JobRow> };
  users: OwnerRow<"user">[];
  accounts: OwnerRow<"account">[];
  partitions: OwnerRow<"partition">[];
}

const MAX_JOB_OBJECTS = 10_000;

/** Sums the VM time that falls in a period. It keeps no page, so its memory grows only with the number of jobs. */
export class Tally {
  readonly #period: Period;
  readonly #nodesets = new Map<string, (Purchase & Sum)[]>();
  readonly #jobs = new JobTable();
  /**
   * By job: its charges from the first without an owner on, which a later page may yet name. They keep their order, so
   * that a sum is the same to its last digit however late that is.
   */
  readonly #waiting = new Map<number, (Period & Sum & { row?: number })[]>();
  readonly #idle = noSum();
  readonly #spares = noSum();

  constructor(period: Period) {
    this.#period = period;
  }

  addPage(page: HistoryPage): void {
    for (const charge of chargesOf(page)) this.#add(charge);
    for (const named of page.users) this.#jobs.mention(named.job, named, { sinceMs: page.atMs, untilMs: page.atMs });
  }

  #add(charge: Charge): void {
    const { nodeset, machineType, spot, hourlyCost = null, job } = charge;
    const row = job === undefined || charge.user === undefined ? undefined : this.#jobs.mention(job, charge, charge);
    const sinceMs = Math.max(charge.sinceMs, this.#period.sinceMs);
    const untilMs = Math.min(charge.untilMs, this.#period.untilMs);
    if (sinceMs >= untilMs) return;
    const nodeHours = (charge.nodeMs * ((untilMs - sinceMs) / (charge.untilMs - charge.sinceMs))) / HOUR_MS;
    const sum = {
      nodeHours,
      knownCost: nodeHours * (hourlyCost ?? 0),
      unpricedNodeHours: hourlyCost === null ? nodeHours : 0,
    };
    const isSame = (row: Purchase): boolean =>
      row.machineType === machineType && row.spot === spot && row.hourlyCost === hourlyCost;
    const bought = this.#nodesets.get(nodeset)?.find(isSame);
    if (bought) addTo(bought, sum);
    else append(this.#nodesets, nodeset, { nodeset, machineType, spot, hourlyCost, ...sum });
    if (job === undefined) addTo(charge.isSpare ? this.#spares : this.#idle, sum);
    else if (row !== undefined && !this.#waiting.has(job)) this.#jobs.add(row, sum);
    else append(this.#waiting, job, { row, sinceMs, untilMs, ...sum });
  }

  /** Adds the `open` charges of VMs that still exist, and ends the tally. */
  finish(open: Charge[]): Statement {
    const table = this.#jobs;
    for (const charge of open) this.#add(charge);
    for (const [job, charges] of this.#waiting)
      for (const charge of charges) table.add(charge.row ?? table.nearest(job, charge), charge);
    const rows = table.rows();
    const owners = new Map<Owner, Sum>();
    for (const row of rows) addUnder(owners, table.ownerOf(row), table.sumOf(row));
    const jobless = [amountOf(this.#idle), { isSpare: true as const, ...amountOf(this.#spares) }].filter(
      ({ nodeHours }) => nodeHours > 0,
    );
    const jobRow = (row: number): JobRow => {
      const { user = null, account, partition } = table.ownerOf(row);
      return { job: table.jobOf(row), user, account, partition, ...amountOf(table.sumOf(row)) };
    };
    const ownerRows = <Key extends keyof Owner>(key: Key): OwnerRow<Key>[] => {
      const sums = new Map<string | null, Sum>();
      for (const [owner, sum] of owners) addUnder(sums, owner[key] ?? null, sum);
      const named = (name: string | null) => ({ [key]: name }) as Record<Key, string | null>;
      return dearestFirst([
        ...Array.from(sums, ([name, sum]) => ({ ...named(name), hasJob: true, ...amountOf(sum) })),
        ...jobless.map((row) => ({ ...named(null), hasJob: false, ...row })),
      ]);
    };
    const more = (): IteratorObject<number> => rows.values().drop(MAX_JOB_OBJECTS);
    const nodesets = [...this.#nodesets.values()].flat();
    return {
      total: totalOf(nodesets),
      nodesets: dearestFirst(nodesets.map((row) => ({ ...row, ...amountOf(row) }))),
      jobs: dearestFirst<JobRow>([
        ...rows.slice(0, MAX_JOB_OBJECTS).map(jobRow),
        ...jobless.map((row) => ({ job: null, user: null, ...row })),
      ]),
      ...(rows.length > MAX_JOB_OBJECTS && {
        moreJobs: {
          ...totalOf(more().map((row) => table.sumOf(row))),
          count: rows.length - MAX_JOB_OBJECTS,
          rows: () => more().map(jobRow),
        },
      }),
      users: ownerRows("user"),
      accounts: ownerRows("account"),
      partitions: ownerRows("partition"),
    };
  }
}

/** The statement of pages that are all at hand. */
export function statementOf(pages: HistoryPage[], open: Charge[], period: Period): Statement {
  const tally = new Tally(period);
  for (const page of pages) tally.addPage(page);
  return tally.finish(open);
}

export function totalOf(sums: Iterable<Sum>): Amount {
  const total = noSum();
  for (const sum of sums) addTo(total, sum);
  return amountOf(total);
}

export function dearestFirst<Row extends Sum>(rows: Row[]): Row[] {
  return rows.sort((a, b) => b.knownCost - a.knownCost || b.nodeHours - a.nodeHours);
}

function noSum(): Sum {
  return { nodeHours: 0, knownCost: 0, unpricedNodeHours: 0 };
}

function addTo<Total extends Sum>(total: Total, sum: Sum): Total {
  total.nodeHours += sum.nodeHours;
  total.knownCost += sum.knownCost;
  total.unpricedNodeHours += sum.unpricedNodeHours;
  return total;
}

function addUnder<Key>(sums: Map<Key, Sum>, key: Key, sum: Sum): void {
  sums.set(key, addTo(sums.get(key) ?? noSum(), sum));
}

export function amountOf({ nodeHours, knownCost, unpricedNodeHours }: Sum): Amount {
  return { nodeHours, cost: unpricedNodeHours > 0 ? null : knownCost, knownCost, unpricedNodeHours };
}
