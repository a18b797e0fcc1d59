import { z } from "zod";
import { definitionSchema, waitSchema } from "../change/formats.ts";
import { fingerprint } from "../deployment/resources.ts";
import { defineFormat, hostlistSchema, stampSchema } from "../formats/all-formats.ts";
import { append } from "../multimap.ts";
import { expandHostlist } from "../slurm/hostlist.ts";
import type { NodeState, SlurmJob } from "../slurm/node-state.ts";
import { type JobFacts, queueSchema } from "./job-memory.ts";
import { type Life, lifeSchema } from "./ledger.ts";
import { reservationSchema } from "./reservations.ts";

export const nodeStateSchema = z.object({
  base: z.string(),
  flags: z.array(z.string()),
  reason: z.string().optional(),
  setBy: z.enum(["person", "root", "agent", "slurm"]).optional(),
});

/** `lifeSchema` is written with `zod/v3` for the hooks' sake, so it cannot be nested in this schema directly. */
const life = z.custom<Life>((value) => lifeSchema.safeParse(value).success, "not a node's life");

const forgottenSchema = z.object({
  /** The stamp of the report that first listed the node. */
  at: stampSchema,
  /** When the bucket stored that report. The next report adds it. */
  sinceMs: z.number().optional(),
  /** A job that was running on the node before. */
  job: z.int().optional(),
  /** Since when the reports have shown the node as up and answering, without that job. */
  upSinceMs: z.number().optional(),
  /** The resume hook has been called for it since the loss. */
  isResumed: z.literal(true).optional(),
});
/** A node that Slurm forgot when it lost its state. See lost-state.ts. */
export type Forgotten = z.infer<typeof forgottenSchema>;

const reportSchema = z.object({
  /** Taken before Slurm was read. */
  stamp: stampSchema,
  /** The version of the configuration that the controller has applied. */
  configVersion: z.string(),
  /** Every node that Slurm knows. */
  groups: z.array(z.object({ nodes: hostlistSchema, state: nodeStateSchema, life })),
  /** Every job that holds nodes. Jobs that recently held some are listed too, with no nodes. */
  jobs: z.array(
    z.object({
      id: z.int(),
      state: z.string(),
      nodes: hostlistSchema,
      user: z.string(),
      account: z.string().optional(),
      partition: z.string().optional(),
      limitSeconds: z.number().optional(),
      /** Only billing reads this and `ran`, so a wrong one must not void the report. */
      size: z
        .object({ cpus: z.number(), memoryMb: z.number().optional(), gpus: z.number().optional() })
        .optional()
        .catch(undefined),
      /** Of a job that has ended. */
      ran: z.object({ nodes: hostlistSchema, sinceMs: z.number(), untilMs: z.number() }).optional().catch(undefined),
      /** With `ran`: the stamp of the first report that listed the job. */
      listedAt: stampSchema.optional(),
    }),
  ),
  /** For `why`: the jobs that wait, have ended or were requeued. Absent from an older agent. */
  queue: queueSchema.optional().catch(undefined),
  /** Slurm's NodeAddr of the nodes that a sync pass asked about. */
  addresses: z.array(z.object({ node: z.string(), address: z.string() })),
  /**
   * The tokens of the latest requests for a report that arrived before this report was begun. Whoever asked looks for
   * theirs.
   */
  answers: z.array(z.string()),
  /** slurmburst's own Slurm reservations, read before the nodes. An agent too old to set any leaves this out. */
  reservations: z.array(reservationSchema).optional(),
  /** The versions of Slurm, such as `24.11.5`, and of the agent's slurmburst. Release 0.1.0 wrote neither. */
  slurmVersion: z.string().optional(),
  agentVersion: z.string().optional(),
  /** With a backup controller, the host whose agent wrote the report. */
  agentHost: z.string().optional(),
  /**
   * The nodesets and partitions that Slurm's files were made from. Absent in shadow mode, and from an older agent that
   * applies a change all at once.
   */
  definition: definitionSchema.optional().catch(undefined),
  /** The parts of the newest configuration that Slurm does not have yet. */
  waiting: z.array(waitSchema).optional(),
  /** The idle nodes that the agent keeps as warm spares. */
  spares: hostlistSchema.optional(),
  /** The nodes whose VMs are kept, since Slurm has lost its state. */
  forgotten: z.array(forgottenSchema.extend({ nodes: hostlistSchema })).optional(),
});
export type Report = z.infer<typeof reportSchema>;

export type ReportedJob = Report["jobs"][number];

export const REPORT = defineFormat("report", 1, reportSchema);

/** Without accounting a user can give any text as an account, and 5,000 names must fit a page of the history. */
const MAX_NAME_LENGTH = 64;

/** An account as costs are kept under it. A long one is cut, and ends with a hash of the whole. */
export function keptName(name: string): string {
  if (name.length <= MAX_NAME_LENGTH) return name;
  return `${name.slice(0, MAX_NAME_LENGTH - 9).toWellFormed()}~${fingerprint(name)}`;
}

/** Every job that the report says anything about for `why`. */
export function jobsKnownTo(report: Report | undefined): JobFacts[] {
  const holding = report?.jobs.flatMap(({ id, state, nodes }) => (nodes === "" ? [] : { id, state, nodes })) ?? [];
  return [...new Map([...holding, ...(report?.queue?.jobs ?? [])].map((job) => [job.id, job])).values()];
}

export interface ReportedNode {
  state: NodeState;
  life: Life;
}

/** A report, indexed by node. */
export interface SlurmView extends Omit<Report, "groups" | "jobs" | "addresses" | "spares" | "forgotten"> {
  forgotten?: ReadonlyMap<string, Forgotten>;
  spares?: ReadonlySet<string>;
  nodes: Map<string, ReportedNode>;
  /** Each node's jobs, the one with the most nodes first. */
  jobs: Map<string, SlurmJob[]>;
  jobsById: Map<number, ReportedJob>;
  /** Each node's jobs that have lately ended. */
  endedJobs: Map<string, ReportedJob[]>;
  addresses: Map<string, string>;
}

export function viewOf(report: Report): SlurmView {
  const nodes = new Map<string, ReportedNode>();
  for (const group of report.groups) for (const name of expandHostlist(group.nodes)) nodes.set(name, group);
  return {
    stamp: report.stamp,
    configVersion: report.configVersion,
    answers: report.answers,
    reservations: report.reservations,
    slurmVersion: report.slurmVersion,
    agentVersion: report.agentVersion,
    agentHost: report.agentHost,
    definition: report.definition,
    waiting: report.waiting,
    spares: new Set(expandHostlist(report.spares ?? "")),
    forgotten: forgottenIn(report),
    nodes,
    jobs: jobsByNode(report.jobs),
    jobsById: new Map(report.jobs.map((job) => [job.id, job])),
    endedJobs: endedJobsByNode(report.jobs),
    addresses: new Map(report.addresses.map(({ node, address }) => [node, address])),
  };
}

export function forgottenIn({ forgotten = [] }: Report): Map<string, Forgotten> {
  return new Map(forgotten.flatMap(({ nodes, ...each }) => expandHostlist(nodes).map((name) => [name, each] as const)));
}

function endedJobsByNode(jobs: ReportedJob[]): Map<string, ReportedJob[]> {
  const byNode = new Map<string, ReportedJob[]>();
  for (const job of jobs) for (const name of expandHostlist(job.ran?.nodes ?? "")) append(byNode, name, job);
  return byNode;
}

/** Jobs can share a node. The largest comes first, since it has the most to lose from a node in another zone. */
export function jobsByNode<Job extends { id: number; nodes: string }>(jobs: Job[]): Map<string, Job[]> {
  const byNode = new Map<string, Job[]>();
  const expanded = jobs.map((job) => ({ job, names: expandHostlist(job.nodes) }));
  for (const { job, names } of expanded.sort((a, b) => b.names.length - a.names.length || a.job.id - b.job.id)) {
    const alone = [job];
    for (const name of names) byNode.set(name, byNode.get(name)?.concat(job) ?? alone);
  }
  return byNode;
}
