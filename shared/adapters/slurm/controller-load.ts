/**
 * Has slurmctld load the files on disk, and finds out whether it did. A command's success shows nothing: from 23.11,
 * `slurmctld -D` answers a reconfigure before it reads a file, and `systemctl restart` may return as early.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { messageOf } from "../../core/machines/failure.ts";
import { endingIn, fatalWordsIn, linesSince, logMarkSchema, markLog } from "./controller-log.ts";
import { SlurmCommandError, type SlurmLocation, slurmRunner } from "./run.ts";

/** slurmctld took 15 s to start with 50,000 nodes. One that dies without a word is waited for this long. */
const START_LIMIT_MS = 60_000;
/** Two looks this far apart must agree, since slurmctld's threads read some settings after it has begun to answer. */
const LOOK_MS = 500;
/**
 * The pauses before each try at a restart. Together they outlast the 10 s for which systemd, by default, refuses to
 * start a unit that keeps failing.
 */
const RESTART_PAUSES_MS = [0, 4000, 8000];

/** What is about to be done to slurmctld. After `write`, it is left to read the files at its next start. */
export const stepSchema = z.object({ action: z.enum(["write", "reconfigure", "restart"]), log: logMarkSchema });
export type Step = z.infer<typeof stepSchema>;

export interface Controller extends SlurmLocation {
  /** SlurmctldLogFile. */
  logPath?: string;
  restart?: () => Promise<void>;
  /** Is called before each step is taken. `refusal` is why the old files are going back, if they are. */
  record?: (step: Step, refusal?: string) => Promise<void>;
}

interface Running {
  bootTime: string | undefined;
  hasFilesOnDisk: boolean;
}

/** What became of slurmctld after a step. `stopped` means that a person stopped it. */
export type Fate = { kind: "up" | "stopped" } | { kind: "failed"; why: string };

/**
 * Whether each slurmctld answers a ping, the primary first. One that stands by does. Throws if slurm.conf does not
 * parse, since scontrol reads that file itself.
 */
export async function pingControllers(location: SlurmLocation): Promise<boolean[]> {
  const answer = await slurmRunner(location)("scontrol", ["ping"]).catch((error: unknown) => {
    if (error instanceof SlurmCommandError && error.stdout.includes("is DOWN")) return error.stdout;
    throw error;
  });
  return [...answer.matchAll(/is (UP|DOWN)/g)].map(([, state]) => state === "UP");
}

/** With a `rank`, only this host's slurmctld counts: a backup that answers says nothing of a primary that has died. */
export async function isControllerUp(location: SlurmLocation): Promise<boolean> {
  const answers = await pingControllers(location);
  return location.rank === undefined ? answers.includes(true) : answers[location.rank] === true;
}

/** Undefined if slurmctld does not answer, or cannot be asked. */
export async function lookAt(location: SlurmLocation): Promise<Running | undefined> {
  if (!(await isControllerUp(location).catch(() => false))) return undefined;
  const settings = await slurmRunner(location)("scontrol", ["show", "config"]).catch(() => undefined);
  if (settings === undefined) return undefined;
  return {
    bootTime: /^BOOT_TIME\s*= (.*)$/m.exec(settings)?.[1],
    hasFilesOnDisk: /^HASH_VAL\s*= Match$/m.test(settings),
  };
}

export async function beginStep(action: Step["action"], controller: Controller, refusal?: string): Promise<Step> {
  const step = { action, log: await markLog(controller.logPath) };
  await controller.record?.(step, refusal);
  return step;
}

export async function load(action: "reconfigure" | "restart", controller: Controller, refusal?: string): Promise<Fate> {
  const before = await lookAt(controller);
  const step = await beginStep(action, controller, refusal);
  try {
    await (action === "restart" ? controller.restart?.() : slurmRunner(controller)("scontrol", ["reconfigure"]));
  } catch (error) {
    if (action === "restart") return failure(messageOf(error), step, controller);
    // The answer may only have been late or lost. Then a slurmctld that started since runs the files.
    const fate = await awaitFate(step, controller);
    if (fate.kind !== "up") return fate;
    if ((await lookAt(controller))?.bootTime === before?.bootTime) return failure(messageOf(error), step, controller);
  }
  return awaitFate(step, controller, { needsFiles: true });
}

/** Waits until slurmctld answers steadily, or has ended. */
export async function awaitFate(step: Step, location: SlurmLocation, { needsFiles = false } = {}): Promise<Fate> {
  const deadlineMs = performance.now() + START_LIMIT_MS;
  for (let earlier: string | undefined; ; await sleep(LOOK_MS)) {
    const running = await lookAt(location);
    const ending = running ? undefined : await endingAfter(step, location);
    const sight = running && (running.hasFilesOnDisk || !needsFiles) ? `up since ${running.bootTime}` : ending;
    if (sight !== undefined && sight === earlier) {
      if (ending === "fatal") return failure("slurmctld exited.", step, location);
      return { kind: ending ?? "up" };
    }
    if (performance.now() > deadlineMs && (sight === undefined || earlier !== undefined)) {
      const lack = running ? "load the files" : "answer";
      return failure(`slurmctld did not ${lack} within ${START_LIMIT_MS / 1000} s.`, step, location);
    }
    earlier = sight;
  }
}

export async function endingAfter({ action, log }: Step, { env }: SlurmLocation): Promise<ReturnType<typeof endingIn>> {
  return endingIn(await linesSince(log, env), action === "restart");
}

async function failure(what: string, { log }: Step, { env }: SlurmLocation): Promise<Fate> {
  const words = fatalWordsIn(await linesSince(log, env));
  return { kind: "failed", why: words === undefined ? what : `${what} Its log says: ${words}` };
}

/** Has slurmctld run the old files, which are back on disk after `failed`. */
export async function bringBack(failed: Step["action"], controller: Controller, refusal: string): Promise<Fate> {
  let fate: Fate = { kind: "failed", why: "No restart command was given (--restart-command)." };
  // A refused reconfigure can still have applied some of the new files.
  if (failed !== "restart" && (await lookAt(controller))) {
    fate = await load("reconfigure", controller, refusal);
    if (fate.kind !== "failed" || (await lookAt(controller))) return fate;
  }
  for (const pauseMs of controller.restart ? RESTART_PAUSES_MS : []) {
    await sleep(pauseMs);
    fate = await load("restart", controller, refusal);
    if (fate.kind !== "failed" || (await lookAt(controller))) return fate;
  }
  return fate;
}
