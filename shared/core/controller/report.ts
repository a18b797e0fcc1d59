import { z } from "zod";
import { defineFormat, hostlistSchema, stampSchema } from "../formats.ts";
import { expandHostlist } from "../hostlist.ts";
import type { NodeState, SlurmJob } from "../slurm-state.ts";
import { type Life, lifeSchema } from "./ledger.ts";
import { reservationSchema } from "./reservations.ts";

export const nodeStateSchema = z.object({
  base: z.string(),
  flags: z.array(z.string()),
  reason: z.string().optional(),
});

/** The ledger's schema is in zod's other API. */
const life = z.custom<Life>((value) => lifeSchema.safeParse(value).success, "not a node's life");

const reportSchema = z.object({
  /** Taken before Slurm was read. */
  stamp: stampSchema,
  /** Of the configuration that the controller has applied. */
  configVersion: z.string(),
  /** Every node that Slurm knows. */
  groups: z.array(z.object({ nodes: hostlistSchema, state: nodeStateSchema, life })),
  /** Every job that holds nodes, and without nodes those that did of late. */
  jobs: z.array(
    z.object({
      id: z.int(),
      state: z.string(),
      nodes: hostlistSchema,
      user: z.string(),
      limitSeconds: z.number().optional(),
    }),
  ),
  /** Slurm's NodeAddr of the nodes that a sync pass asked about. */
  addresses: z.array(z.object({ node: z.string(), address: z.string() })),
  /** The tokens of the latest requests for a report that came before this one was begun. */
  answers: z.array(z.string()),
  /** Ours, read before the nodes. Absent from an agent that cannot set any. */
  reservations: z.array(reservationSchema).optional(),
});
export type Report = z.infer<typeof reportSchema>;

export const REPORT = defineFormat("report", 1, reportSchema);

export interface ReportedNode {
  state: NodeState;
  life: Life;
}

/** A report, ready for questions about single nodes. */
export interface SlurmView extends Omit<Report, "groups" | "jobs" | "addresses"> {
  nodes: Map<string, ReportedNode>;
  /** By node, the job with the most nodes first. */
  jobs: Map<string, SlurmJob[]>;
  users: Map<number, string>;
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
    nodes,
    jobs: jobsByNode(report.jobs),
    users: new Map(report.jobs.map(({ id, user }) => [id, user])),
    addresses: new Map(report.addresses.map(({ node, address }) => [node, address])),
  };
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
