import { z } from "zod";
import { defineFormat, hostlistSchema, stampSchema } from "../formats.ts";
import { isSetByPerson } from "../reasons.ts";
import { isAllocated, isDown, isDrained, type NodeState, powerPhase } from "../slurm-state.ts";
import { epochOf, type Stamp } from "../stamp.ts";
import type { Life } from "./ledger.ts";
import { nodeStateSchema } from "./report.ts";
import { reserveSchema } from "./reservations.ts";

/** `life` is a stamp from within the life that the command is meant for. */
const target = { nodes: hostlistSchema, life: stampSchema };
/** The hook call whose trace the agent logs under. */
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
    /** For nodes last seen booting: the lost VMs' addresses. One that is up at another has got a new VM since. */
    addresses: z.array(z.string()).optional(),
    holdJob: z.int().optional(),
    call,
  }),
  /** Tells the jobs on nodes that are still powering up what they wait for. */
  z.object({ kind: z.literal("explain"), ...target, reason: z.string() }),
  /** Takes the powered-down ones among these nodes out of Slurm's choice. */
  z.object({ kind: z.literal("rest"), nodes: hostlistSchema, reason: z.string(), untilMs: z.number() }),
  z.object({ kind: z.enum(["powerDown", "returnToService", "powerUp"]), ...target, expected: nodeStateSchema }),
  reserveSchema,
  /** Asks for a report now, with the addresses of `nodes` in it. */
  z.object({
    kind: z.literal("report"),
    nodes: hostlistSchema,
    token: z.string().max(100).optional(),
    /** A stamp that the cloud has seen. A controller that is behind it has lost its counter and its epoch. */
    after: stampSchema.optional(),
  }),
]);

/** All that the cloud can ask of the controller. */
export type Command = z.infer<typeof commandSchema>;
export type NodeCommand = Exclude<Command, { kind: "report" | "reserve" }>;

/** Commands are applied in order. */
export const COMMANDS = defineFormat("command message", 1, z.object({ commands: z.array(commandSchema) }));

export interface NodeNow {
  state: NodeState;
  life: Life;
  epoch: number;
  nowMs: number;
}

/** Allocation and DRAIN fire no hook, and commands come late and twice, so each is held against the node as it is. */
export function stillFits(command: NodeCommand, node: NodeNow): boolean {
  const { state, life } = node;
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
    case "fail":
      return !isDown(state) && (phase === "poweringUp" || (phase === "up" && command.evenIfUp));
    case "powerDown":
    case "returnToService":
    case "powerUp":
      return isSameState(state, command.expected) && !isSetByPerson(state) && !life.isSetByPerson;
  }
}

/** A lost counter takes with it what ended when, so nothing from an earlier epoch can be vouched for. */
function isPresentLife(stamp: Stamp, { life, epoch }: NodeNow): boolean {
  return epochOf(stamp) === epoch && life.endedAt <= stamp;
}

/** Slurm moves these by itself while a command is on its way, and none of them changes what is right to do. */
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
