import { z } from "zod";
import { defineFormat, hostlistSchema, stampSchema } from "../formats/all-formats.ts";
import { isToolkitDrain, jobsLeftBy } from "../slurm/reasons.ts";
import { isAllocated, isDown, isDrained, isStranded, type NodeState, powerPhase } from "../slurm/node-state.ts";
import { epochOf, NEVER, type Stamp } from "../formats/stamp.ts";
import { isUnusedSpare } from "../spares/standing.ts";
import type { Life } from "./ledger.ts";
import { isPersons } from "./reason-memory.ts";
import { awaitsReplacement, isInService } from "./replacing.ts";
import { nodeStateSchema } from "./report.ts";
import { reserveSchema } from "./reservations.ts";

/**
 * A node's life runs from one power-up or reboot to the next power-down or reboot. `life` is a stamp from within the
 * life that the command is meant for, so that a late command spares the next one.
 */
const target = { nodes: hostlistSchema, life: stampSchema };
/** The stamp of the hook call that led to this command. The agent logs under that call's trace. */
const call = stampSchema.optional();

const commandSchema = z.discriminatedUnion("kind", [
  z.object({
    kind: z.literal("address"),
    life: stampSchema,
    addresses: z.array(z.object({ node: z.string(), address: z.string(), madeAtMs: z.number(), call })),
  }),
  /** Gives the nodes up, so that their jobs requeue. Without `evenIfUp`, a node that came up after all is spared. */
  z.object({
    kind: z.literal("fail"),
    ...target,
    reason: z.string(),
    evenIfUp: z.boolean(),
    /**
     * The VMs are still on, so a node with a running job is spared for now: its job only gets a comment, and a later
     * command fails the node if its VM goes.
     */
    sparesBusy: z.literal(true).optional(),
    /**
     * The lost VMs' addresses, for nodes last seen booting. A node that is up at another address, or at none, may have
     * a new VM, and is spared. If it has not, a sync pass that sees it up sends the command again without addresses.
     */
    addresses: z.array(z.string()).optional(),
    holdJob: z.int().optional(),
    call,
  }),
  /** Tells the jobs on nodes that are still powering up what they wait for. */
  z.object({ kind: z.literal("explain"), ...target, reason: z.string() }),
  /** Gives the jobs that lost these nodes the true cause, in place of one that a sync pass had guessed. */
  z.object({
    kind: z.literal("correct"),
    nodes: hostlistSchema,
    reason: z.string(),
    /** That of the lost VM. A job that lost the node before this keeps its cause. */
    generation: stampSchema.optional(),
  }),
  /** Sets the powered-down ones among these nodes DOWN, so that Slurm gives jobs to other nodes. */
  z.object({ kind: z.literal("rest"), nodes: hostlistSchema, reason: z.string(), untilMs: z.number() }),
  z.object({ kind: z.enum(["powerDown", "returnToService", "powerUp"]), ...target, expected: nodeStateSchema }),
  /** Powers down those of these warm spares that no job has taken. */
  z.object({ kind: z.literal("dropSpare"), ...target }),
  /** Drains those of the nodes that are in service. Their jobs run on. */
  z.object({
    kind: z.literal("drain"),
    ...target,
    reason: z.string(),
    /** The command is dropped if more machines of the nodes' nodeset than this would then be unavailable. */
    limit: z.int().optional(),
    /** A node that is drained with this Reason gets the new one too, unless the drain is a person's to keep. */
    over: z.string().optional(),
  }),
  /** Gives back nodes that a rollout has drained. */
  z.object({ kind: z.literal("undrain"), ...target }),
  reserveSchema,
  /** Asks for a report now, with the addresses of `nodes` in it. */
  z.object({
    kind: z.literal("report"),
    nodes: hostlistSchema,
    token: z.string().max(100).optional(),
    /**
     * A stamp that the functions have seen. A controller whose own stamps are lower has lost its spool, and must begin
     * a new epoch.
     */
    after: stampSchema.optional(),
  }),
]);

/** All that the cloud can ask of the controller. */
export type Command = z.infer<typeof commandSchema>;
export type NodeCommand = Exclude<Command, { kind: "report" | "reserve" | "correct" }>;

/** The commands for one node are applied in order. */
export const COMMANDS = defineFormat("command message", 1, z.object({ commands: z.array(commandSchema) }));

export interface NodeNow {
  state: NodeState;
  life: Life;
  epoch: number;
  nowMs: number;
}

/**
 * Whether a command is still right for the node as Slurm shows it now. Commands arrive late and twice, and Slurm may
 * have allocated or drained the node meanwhile, which fires no hook.
 */
export function stillFits(command: NodeCommand, node: NodeNow): boolean {
  const { state } = node;
  const phase = powerPhase(state);
  if (command.kind === "rest") {
    const isFree = phase === "poweredDown" && !isDown(state) && !isDrained(state);
    return isFree && node.nowMs < command.untilMs;
  }
  if (!isPresentLife(command.life, node)) return false;
  switch (command.kind) {
    case "address":
      return phase === "poweringUp" || phase === "up";
    case "explain":
      return phase === "poweringUp" && isAllocated(state);
    case "dropSpare":
      return isUnusedSpare(state) && !isPersons(node);
    case "fail":
      // The node may have got a new VM and a new job since. If it has not, a sync pass sends the command again.
      if (command.life < (node.life.resumedAt ?? NEVER)) return false;
      // A VM that shuts down under jobs sets its own node DOWN. That node still has to be powered down.
      if (isDown(state)) return command.evenIfUp && phase === "up" && jobsLeftBy(state).length > 0;
      return phase === "poweringUp" || (phase === "up" && command.evenIfUp);
    case "drain":
      return isInService(node) || (command.over !== undefined && mayRedrain(node, command.over));
    case "undrain":
      return awaitsReplacement(node);
    case "powerDown":
      // A node that is already off needs this command only to clear NOT_RESPONDING or INVALID_REG. `isSameState`
      // ignores NOT_RESPONDING, so it would not notice that the flag is gone.
      if (phase === "poweredDown" && !isStranded(state)) return false;
      return isSameState(state, command.expected) && !isPersons(node);
    case "returnToService":
    case "powerUp":
      return isSameState(state, command.expected) && !isPersons(node);
  }
}

/** Of a person's drains, only one with Cluster Toolkit's Reason is a request to take the node over. */
function mayRedrain(node: NodeNow, over: string): boolean {
  const { state } = node;
  if (state.reason !== over || powerPhase(state) !== "up" || isDown(state)) return false;
  return isToolkitDrain(state) || !isPersons(node);
}

/**
 * Whether the node has not powered down or rebooted since `stamp`. A new epoch means that the spool was lost, and with
 * it that knowledge, so a stamp of an earlier epoch never passes.
 */
function isPresentLife(stamp: Stamp, { life, epoch }: NodeNow): boolean {
  return epochOf(stamp) === epoch && life.endedAt <= stamp;
}

/** Slurm sets and clears these flags by itself while a command is on its way. None changes what is right to do. */
const PASSING_FLAGS = new Set(["NOT_RESPONDING", "COMPLETING", "PLANNED"]);

function isSameState(a: NodeState, b: NodeState): boolean {
  const flagsOf = (state: NodeState): string =>
    state.flags
      .filter((flag) => !PASSING_FLAGS.has(flag))
      .map((flag) => (flag === "POWERING_DOWN" ? "POWERED_DOWN" : flag))
      .sort()
      .join();
  const isIdleAgain = !isDown(a) && powerPhase(a) !== powerPhase(b);
  return a.base === b.base && a.reason === b.reason && flagsOf(a) === flagsOf(b) && !isIdleAgain;
}
