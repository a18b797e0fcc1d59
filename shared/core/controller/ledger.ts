import { expandHostlist, namesAmong } from "../slurm/hostlist.ts";
import { groupNodes } from "../slurm/node-groups.ts";
import { isAllocated, isPowerDownPending, type NodeState, powerPhase } from "../slurm/node-state.ts";
import { NEVER, type Stamp } from "../formats/stamp.ts";
import { defineFormat } from "../formats/versioned.ts";
import { hostlistSchema, integer, stampSchema, z } from "./hook-schemas.ts";
import type { CallEntry } from "./journal.ts";
import { rememberReason } from "./reason-memory.ts";

export const lifeSchema = z.object({
  /**
   * When the node last powered down or rebooted, which ends a "life". A VM made before this must not serve the node.
   */
  endedAt: stampSchema,
  /** How far the present life has come. */
  stage: z.enum(["ended", "waking", "up"]),
  /** The node's newest hook call. It is dropped once a read of Slurm shows that the node has moved past it. */
  call: z.object({ kind: z.enum(["resume", "suspend"]), stamp: stampSchema }).optional(),
  /**
   * When the node was last resumed although it was up or resumed already, as when slurmctld has lost its state. If it had
   * lost its VM by then, it gets a new one within the same life.
   */
  resumedAt: stampSchema.optional(),
  /** The last life ended without a call of the suspend hook, as when slurmctld loses its state. */
  isUnsuspended: z.boolean().optional(),
  /**
   * The suspend follows a resume of the node while it was up, as when slurmctld has lost its state and gives the node
   * to a new job. Neither it nor a later call is published, so only a report can lead to the delete. The next read of
   * Slurm clears this, unless the node is forgotten.
   */
  isDoubted: z.boolean().optional(),
  /**
   * A person set the node DOWN or DRAIN. It is remembered because Slurm overwrites their Reason at ResumeTimeout, and
   * erases it at a late boot.
   */
  isSetByPerson: z.boolean().optional(),
  /**
   * With `isSetByPerson`, the person's Reason. Otherwise a Reason that was seen to be automatic. Release 0.1.0 stored
   * neither.
   */
  reason: z.string().optional(),
  /** A Reason that the node still had while in service. Newer Slurm without slurmdbd keeps it until the next job. */
  leftover: z.string().optional(),
});
export type Life = z.infer<typeof lifeSchema>;

const storedSchema = z.object({
  epoch: integer.positive(),
  /** The number of this epoch's first spool entry. Earlier entries have no stamp. */
  since: integer,
  /** The number of the last spool entry that `lives` takes into account. */
  through: integer,
  lives: z.array(lifeSchema.extend({ nodes: hostlistSchema })),
});
const STORED = defineFormat("ledger", 1, storedSchema);

/**
 * What the controller remembers of each node: the sum of the hook calls in the spool and of the agent's reads of Slurm.
 */
export type Ledger = Omit<z.infer<typeof storedSchema>, "lives"> & { lives: Map<string, Life> };

export const UNKNOWN_LIFE: Life = { endedAt: NEVER, stage: "waking" };

export function encodeLedger(ledger: Ledger): string {
  return STORED.encode({ ...ledger, lives: groupNodes(ledger.lives) });
}

/** With `only`, just those nodes are decoded. Such a ledger is incomplete, and must not be saved. */
export function decodeLedger(text: string, only?: ReadonlySet<string>): Ledger {
  const expand = (nodes: string): string[] => (only ? namesAmong(nodes, only) : expandHostlist(nodes));
  const stored = STORED.decode(text);
  const lives = new Map<string, Life>();
  for (const { nodes, ...life } of stored.lives) for (const name of expand(nodes)) lives.set(name, life);
  return { ...stored, lives };
}

export function noteCall(lives: Map<string, Life>, entry: CallEntry, stamp: Stamp): void {
  const call = { kind: entry.kind, stamp };
  const names = expandHostlist(entry.nodes);
  change(lives, names, ({ isUnsuspended: _cleared, ...life }) => {
    const isDoubted = life.stage === "up" && life.call?.kind === "resume";
    if (entry.kind === "suspend")
      return { ...life, endedAt: stamp, stage: "ended", call, ...(isDoubted && { isDoubted }) };
    // A person can power up a node that they took out, and Slurm 22.05 then erases their Reason.
    const known = life.isSetByPerson ? life : life.leftover === undefined ? undefined : { leftover: life.leftover };
    const kept = { ...known, ...(life.isDoubted && { isDoubted: true }) };
    if (entry.isReboot) return { ...kept, endedAt: stamp, stage: "waking", call };
    // Slurm repeats resumes, so a resume with no suspend before it continues the present life.
    const isRepeated = life.stage === "up" || (life.stage === "waking" && life.call?.kind === "resume");
    const stage = life.stage === "up" ? "up" : "waking";
    return { ...kept, endedAt: life.endedAt, stage, call, ...(isRepeated && { resumedAt: stamp }) };
  });
  // Slurm gives no job to a node that is DOWN or drained. So if such a node has a job, the person has returned it.
  // Stryker disable next-line OptionalChaining: each of these nodes has just been given a life
  const persons = new Set(names.filter((name) => lives.get(name)?.isSetByPerson));
  // Stryker disable next-line ConditionalExpression: the size only spares the search
  const returned = persons.size === 0 ? [] : entry.jobs.flatMap((job) => namesAmong(job.nodes, persons));
  change(lives, returned, ({ endedAt, stage, resumedAt, isDoubted }) => ({
    endedAt,
    stage,
    call,
    ...(resumedAt !== undefined && { resumedAt }),
    ...(isDoubted && { isDoubted }),
  }));
}

/**
 * Takes in the state that Slurm showed for these nodes. `stamp` must have been taken before Slurm was read, and every
 * hook call before it must have been noted.
 */
export function noteSighting(
  lives: Map<string, Life>,
  names: string[],
  state: NodeState,
  stamp: Stamp,
  { keepsLife = false } = {},
): void {
  change(lives, names, (before) => {
    const { endedAt, stage, call } = keepsLife ? before : lifeAfter(before, state, stamp);
    const isUnsuspended = stage === "ended" && awaitsSuspend(before);
    return {
      endedAt,
      stage,
      ...(call && { call }),
      ...(stage !== "ended" && before.resumedAt !== undefined && { resumedAt: before.resumedAt }),
      ...(isUnsuspended && { isUnsuspended }),
      ...(keepsLife && before.isDoubted && { isDoubted: true }),
      ...rememberReason(before, state),
    };
  });
}

/** The node has been awake since its last suspend hook, so it may have a VM that nothing has asked to delete. */
export function awaitsSuspend({ endedAt, stage, call, isUnsuspended }: Life): boolean {
  if (stage === "ended") return isUnsuspended === true;
  // A node that the ledger has yet to see is "waking" too, but has neither a call nor an end.
  return stage === "up" || call !== undefined || endedAt > NEVER;
}

function lifeAfter(life: Life, state: NodeState, stamp: Stamp): Life {
  switch (powerPhase(state)) {
    case "up":
      return isPowerDownPending(state) && !isAllocated(state) ? life : { endedAt: life.endedAt, stage: "up" };
    case "poweringUp":
      return life.stage === "ended" ? { endedAt: life.endedAt, stage: "waking" } : life;
    case "aboutToResume":
      // A running node shows this state too after a repeated power_up, so it does not prove that the life has ended.
      return life;
    case "poweringDown":
    case "poweredDown":
      return life.stage === "ended" ? life : { endedAt: stamp, stage: "ended" };
  }
}

/**
 * Replaces each node's life with `next` of it. To be quick on large clusters, nodes with equal results share one
 * object, and an unchanged life is not written to the map.
 */
function change(lives: Map<string, Life>, names: string[], next: (life: Life) => Life): void {
  const changed = new Map<Life, Life>();
  const alike = new Map<string, Life>();
  for (const name of names) {
    const before = lives.get(name) ?? UNKNOWN_LIFE;
    let after = changed.get(before);
    // Stryker disable next-line ConditionalExpression: this only spares the work below
    if (!after) {
      const made = next(before);
      const text = JSON.stringify(made);
      after = alike.get(text) ?? (text === JSON.stringify(before) ? before : made);
      alike.set(text, after);
      // Stryker disable next-line CallExpression: this only spares work for the next node
      changed.set(before, after);
    }
    if (after !== before || before === UNKNOWN_LIFE) lives.set(name, after);
  }
}
