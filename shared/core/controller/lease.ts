/** With a backup controller each host has an agent, and the one that holds the lease in the bucket is the active one. */
import { z } from "zod";
import type { Config } from "../config/types.ts";
import { defineFormat } from "../formats/all-formats.ts";

/** How often each agent reads the lease and asks which slurmctld is in control. The active one also renews the lease. */
export const LEASE_POLL_MS = 5000;
/** How long an agent may act after it began a renewal. That outlasts one call to the bucket that gets no answer. */
export const LEASE_HELD_MS = 30_000;
/**
 * How long another agent must see the lease unchanged before it takes it. The time beyond `LEASE_HELD_MS` is for a call
 * that the holder began at its last moment. Each host measures these spans by itself, so their clocks need not agree.
 */
export const LEASE_LAPSED_MS = 40_000;
/**
 * How long the holder goes on while no slurmctld answers. It outlasts a restart, and is under Slurm's default
 * SlurmctldTimeout of 120 s, so a holder that is cut off from the backup has let go when that takes over.
 */
export const WITHOUT_CONTROL_MS = 90_000;
/** How often a standby agent writes that it is there. */
export const STANDBY_NOTE_MS = 60_000;

/** A lease that was given up has no holder. */
export const LEASE = defineFormat("lease", 1, z.object({ holder: z.string().optional() }));

const standbySchema = z.object({
  host: z.string(),
  /** Whether its spool is the active agent's, and whether it has Slurm's files as the primary last published them. */
  sharesSpool: z.boolean(),
  hasFiles: z.boolean(),
});
export type StandbyNote = z.infer<typeof standbySchema>;
export const STANDBY = defineFormat("note of the standby agent", 1, standbySchema);

export function hasBackup(config: Config): boolean {
  return (config.slurm_backup_controller_name ?? config.slurm_backup_controller_ip) !== undefined;
}

/** Where the slurmctld that is in control runs. `unknown`: none answers, or Slurm has yet to be asked. */
export type Control = "here" | "elsewhere" | "unknown";

export interface LeaseFacts {
  /** `unknown`: the object is missing or unreadable, which does not show that no agent is active. */
  holder: "me" | "other" | "nobody" | "unknown";
  /** For how long this agent has seen the same version of the object. */
  unchangedMs: number;
  isActive: boolean;
  control: Control;
}

/**
 * What an agent does about the lease that it has just read. A lease in its own host's name is free to it, since the lock
 * on the spool shows that the agent which wrote it has ended.
 */
export function decideLease(facts: LeaseFacts): "write" | "release" | "wait" | "stop" {
  const { holder, unchangedMs, isActive, control } = facts;
  if (isActive) return holder === "other" || holder === "nobody" ? "stop" : "write";
  if (control !== "here") return holder === "me" ? "release" : "wait";
  return holder === "me" || holder === "nobody" || unchangedMs >= LEASE_LAPSED_MS ? "write" : "wait";
}

/** Why the active agent must stop now, if it must. */
export function whyStepDown(facts: { renewedMs: number; controlledMs: number; control: Control }): string | undefined {
  if (facts.control === "elsewhere") return "another host's slurmctld is in control";
  if (facts.renewedMs >= LEASE_HELD_MS) return "its lease has run out";
  if (facts.controlledMs >= WITHOUT_CONTROL_MS) return "this host's slurmctld or spool does not answer";
  return undefined;
}
