import { hostlistSchema, stampSchema, z } from "../controller/hook-schemas.ts";
import { type CallEntry, jobNodesSchema } from "../controller/journal.ts";
import { type Life, UNKNOWN_LIFE } from "../controller/ledger.ts";
import { compressHostlist, expandHostlist } from "../slurm/hostlist.ts";
import { groupNodes } from "../slurm/node-groups.ts";
import type { Stamp } from "./stamp.ts";
import { defineFormat } from "./versioned.ts";

const resumeSchema = z.object({
  kind: z.literal("resume"),
  stamp: stampSchema,
  /**
   * `endedAt` is the stamp of the node's last suspend or reboot. It is sent along because a resume can overtake the
   * suspend before it.
   */
  groups: z.array(z.object({ nodes: hostlistSchema, endedAt: stampSchema, wasUp: z.boolean() })),
  jobs: z.array(jobNodesSchema),
});
const suspendSchema = z.object({ kind: z.literal("suspend"), stamp: stampSchema, nodes: hostlistSchema });
/** Tells the receiver to look in Firestore, where there is work for it. */
const wakeSchema = z.object({ kind: z.literal("wake") });

/**
 * A wake with `isWarmUp` only keeps an instance of `create` alive. It is not a kind of its own, which an earlier release
 * would log as malformed. That release ignores the field, and looks for work.
 */
const createWakeSchema = wakeSchema.extend({ isWarmUp: z.boolean().optional() });

/** From `doctor`. The receiver asks the agent for a report that holds the token, and does nothing else. */
const pingSchema = z.object({ kind: z.literal("ping"), token: z.string().max(100) });

/** From a sync pass: these flex-start requests are over, so their managed groups and templates are to be deleted. */
const dismantleSchema = z.object({
  kind: z.literal("dismantle"),
  queues: z.array(z.object({ id: z.string(), handle: z.string() })),
});

/** `details` has the log entry's other fields as JSON, perhaps cut short. `raisedAt` is by the controller's clock. */
const alertSchema = z.object({ alert: z.string(), message: z.string(), details: z.string(), raisedAt: z.string() });
/** From the agent. The receiver logs these alerts, and does nothing else. */
const alertsSchema = z.object({ kind: z.literal("alerts"), alerts: z.array(alertSchema) });

const createSchema = z.discriminatedUnion("kind", [resumeSchema, createWakeSchema, pingSchema]);
const deleteSchema = z.discriminatedUnion("kind", [
  suspendSchema,
  wakeSchema,
  dismantleSchema,
  pingSchema,
  alertsSchema,
]);
const registerSchema = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("follow"), id: z.string(), handle: z.string() }),
  /** Asks `register` to stay up and watch, because some node waits for a time to come or for a VM to go. */
  z.object({ kind: z.literal("watch"), untilMs: z.number().finite() }),
]);

export type HookMessage = z.infer<typeof resumeSchema> | z.infer<typeof suspendSchema>;
export type PingMessage = z.infer<typeof pingSchema>;
export type AgentAlert = z.infer<typeof alertSchema>;
export type AlertsMessage = z.infer<typeof alertsSchema>;
export type CreateMessage = Exclude<z.infer<typeof createSchema>, PingMessage>;
export type DeleteMessage = Exclude<z.infer<typeof deleteSchema>, PingMessage | AlertsMessage>;
export type RegisterMessage = z.infer<typeof registerSchema>;

export const CREATE = defineFormat("create message", 1, createSchema);
export const DELETE = defineFormat("delete message", 1, deleteSchema);
export const REGISTER = defineFormat("register message", 1, registerSchema);

/**
 * The message for a hook call, without the nodes for which the call is already out of date, or is doubted. `lives`
 * must include the call.
 */
export function messageFor(entry: CallEntry, stamp: Stamp, lives: Map<string, Life>): HookMessage | undefined {
  const nodes = expandHostlist(entry.nodes)
    .map((name) => [name, lives.get(name) ?? UNKNOWN_LIFE] as const)
    .filter(([, life]) => !life.isDoubted);
  if (entry.kind === "suspend") {
    const ended = nodes.filter(([, life]) => life.stage === "ended").map(([name]) => name);
    return ended.length === 0 ? undefined : { kind: "suspend", stamp, nodes: compressHostlist(ended) };
  }
  const groups = groupNodes(nodes.filter(([, life]) => life.endedAt <= stamp)).map(({ nodes, endedAt, stage }) => ({
    nodes,
    endedAt,
    wasUp: stage === "up",
  }));
  return groups.length === 0 ? undefined : { kind: "resume", stamp, groups, jobs: entry.jobs };
}
