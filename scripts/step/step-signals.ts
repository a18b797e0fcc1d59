/** srun answers TERM and HUP by killing its task outright, and swallows one INT. So signals go through `scancel`. */
import { execFile } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import type { Environment } from "../../shared/adapters/connection.ts";
import { messageOf } from "../../shared/core/failure.ts";
import type { ShieldedChild } from "./shielded-child.ts";

/** A task starts within about this of its step's creation. Later tries are rarer, to spare a slurmctld in trouble. */
const RETRY_MS = { first: 200, most: 5000 } as const;
/** Failures before this many are taken for a task that is just starting or ending. */
const QUIET_TRIES = 5;

export interface StepName {
  jobId: string;
  /** No other step has it. */
  name: string;
}

export class StepSignals {
  /** The signal that came before the step existed, and so kept the command from running. */
  withdrawnBy: NodeJS.Signals | undefined;
  readonly #srun: ShieldedChild;
  readonly #step: StepName;
  readonly #env: Environment;
  #stepId: string | undefined;
  #deliveries = Promise.resolve();

  constructor(srun: ShieldedChild, step: StepName, env: Environment) {
    this.#srun = srun;
    this.#step = step;
    // A user's defaults for these two could hide the step, or send the signal elsewhere.
    this.#env = Object.fromEntries(Object.entries(env).filter(([name]) => !/^(SQUEUE|SCANCEL)_/.test(name)));
  }

  /** Signals arrive in the order in which they were passed. */
  pass(signal: NodeJS.Signals): void {
    this.#deliveries = this.#deliveries.then(() => this.#insist(signal));
  }

  async #insist(signal: NodeJS.Signals): Promise<void> {
    const { ended } = this.#srun;
    for (let tries = 0; !ended.aborted && !this.withdrawnBy; tries++) {
      try {
        return await this.#deliver(signal);
      } catch (error) {
        if (tries === QUIET_TRIES && !ended.aborted) {
          console.error(`slurmburst: ${signal} has not reached the step yet. Trying on. ${messageOf(error).trim()}`);
        }
        const restMs = Math.min(RETRY_MS.first * 2 ** tries, RETRY_MS.most);
        await sleep(restMs, undefined, { signal: ended }).catch(() => undefined);
      }
    }
  }

  async #deliver(signal: NodeJS.Signals): Promise<void> {
    this.#stepId ??= (await this.#findStep()) ?? (await this.#withdraw(signal));
    if (this.#stepId === undefined) return;
    // Only with --verbose does scancel tell of a step that its node does not know yet.
    const { stderr } = await this.#run("scancel", [
      "--verbose",
      `--signal=${signal.slice("SIG".length)}`,
      this.#stepId,
    ]);
    if (stderr.includes("error:")) throw new Error(stderr);
  }

  /** Ends an srun that has no step, else returns the step. It is stopped meanwhile, so that it starts no task. */
  async #withdraw(signal: NodeJS.Signals): Promise<string | undefined> {
    this.#srun.signalGroup("SIGSTOP");
    try {
      const stepId = await this.#findStep();
      if (stepId === undefined) {
        this.withdrawnBy = signal;
        this.#srun.signalGroup("SIGTERM");
      }
      return stepId;
    } finally {
      this.#srun.signalGroup("SIGCONT");
    }
  }

  /** A step that still waits for CPUs is listed with the number `TBD`. */
  async #findStep(): Promise<string | undefined> {
    const { jobId, name } = this.#step;
    const { stdout } = await this.#run("squeue", [
      "--steps",
      "--all",
      "--noheader",
      `--jobs=${jobId}`,
      "--format=%i %j",
    ]);
    return [...stdout.matchAll(/^(\S+\.\d+) (.*)$/gm)].find((row) => row[2] === name)?.[1];
  }

  #run(tool: string, args: string[]): Promise<{ stdout: string; stderr: string }> {
    return promisify(execFile)(tool, args, { env: this.#env, signal: this.#srun.ended, maxBuffer: Infinity });
  }
}
