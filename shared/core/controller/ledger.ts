import { expandHostlist, namesAmong } from "../hostlist.ts";
import { groupNodes } from "../node-groups.ts";
import { isOurReason, isSetByPerson } from "../reasons.ts";
import { isAllocated, isDown, isDrained, isPowerDownPending, type NodeState, powerPhase } from "../slurm-state.ts";
import { NEVER, type Stamp } from "../stamp.ts";
import { defineFormat } from "../versioned.ts";
import { hostlistSchema, integer, stampSchema, z } from "./hook-schemas.ts";
import type { CallEntry } from "./journal.ts";

export const lifeSchema = z.object({
  /** When the node's last life ended. A VM from before this belongs to an earlier generation. */
  endedAt: stampSchema,
  /** How far the present life has come. */
  stage: z.enum(["ended", "waking", "up"]),
  /** The newest hook call, until Slurm is seen to have moved past it. */
  call: z.object({ kind: z.enum(["resume", "suspend"]), stamp: stampSchema }).optional(),
  /** A person's DOWN or DRAIN was seen. Slurm overwrites its Reason at ResumeTimeout, and erases it at a late boot. */
  isSetByPerson: z.boolean().optional(),
});
export type Life = z.infer<typeof lifeSchema>;

const storedSchema = z.object({
  epoch: integer.positive(),
  /** The first counter of this epoch. Earlier entries have no stamp. */
  since: integer,
  /** The last counter that `lives` takes into account. */
  through: integer,
  lives: z.array(lifeSchema.extend({ nodes: hostlistSchema })),
});
const STORED = defineFormat("ledger", 1, storedSchema);

/** What the controller remembers of each node's lives: the spool's entries and the agent's sightings, summed up. */
export type Ledger = Omit<z.infer<typeof storedSchema>, "lives"> & { lives: Map<string, Life> };

export const UNKNOWN_LIFE: Life = { endedAt: NEVER, stage: "waking" };

export function encodeLedger(ledger: Ledger): string {
  return STORED.encode({ ...ledger, lives: groupNodes(ledger.lives) });
}

/** With `only`, the ledger is right for those nodes alone, and must not be saved. */
export function decodeLedger(text: string, only?: ReadonlySet<string>): Ledger {
  const expand = (nodes: string): string[] => (only ? namesAmong(nodes, only) : expandHostlist(nodes));
  const stored = STORED.decode(text);
  const lives = new Map<string, Life>();
  for (const { nodes, ...life } of stored.lives) for (const name of expand(nodes)) lives.set(name, life);
  return { ...stored, lives };
}

export function noteCall(lives: Map<string, Life>, entry: CallEntry, stamp: Stamp): void {
  const call = { kind: entry.kind, stamp };
  change(lives, expandHostlist(entry.nodes), (life) => {
    if (entry.kind === "suspend") return { ...life, endedAt: stamp, stage: "ended", call };
    if (entry.isReboot) return { endedAt: stamp, stage: "waking", call };
    // Slurm repeats resumes, so one with no end before it joins the present life.
    return { endedAt: life.endedAt, stage: life.stage === "up" ? "up" : "waking", call };
  });
}

/** `stamp` was taken before Slurm was read, and every call before it has been noted. */
export function noteSighting(lives: Map<string, Life>, names: string[], state: NodeState, stamp: Stamp): void {
  change(lives, names, (before) => {
    const { endedAt, stage, call } = lifeAfter(before, state, stamp);
    const isStillSet = before.isSetByPerson && (isDown(state) || isDrained(state)) && !isOurReason(state);
    return {
      endedAt,
      stage,
      ...(call && { call }),
      ...((isSetByPerson(state) || isStillSet) && { isSetByPerson: true }),
    };
  });
}

function lifeAfter(life: Life, state: NodeState, stamp: Stamp): Life {
  switch (powerPhase(state)) {
    case "up":
      return isPowerDownPending(state) && !isAllocated(state) ? life : { endedAt: life.endedAt, stage: "up" };
    case "poweringUp":
      return life.stage === "ended" ? { endedAt: life.endedAt, stage: "waking" } : life;
    case "aboutToResume":
      // A repeated power_up makes a running node read like this too, so it proves no end.
      return life;
    case "poweringDown":
    case "poweredDown":
      return life.stage === "ended" ? life : { endedAt: stamp, stage: "ended" };
  }
}

/** Nodes whose lives come out equal share one, and a life that stays as it is costs no write. */
function change(lives: Map<string, Life>, names: string[], next: (life: Life) => Life): void {
  const changed = new Map<Life, Life>();
  const alike = new Map<string, Life>();
  for (const name of names) {
    const before = lives.get(name) ?? UNKNOWN_LIFE;
    let after = changed.get(before);
    if (!after) {
      const made = next(before);
      const text = JSON.stringify(made);
      after = alike.get(text) ?? (text === JSON.stringify(before) ? before : made);
      alike.set(text, after);
      changed.set(before, after);
    }
    if (after !== before || before === UNKNOWN_LIFE) lives.set(name, after);
  }
}
