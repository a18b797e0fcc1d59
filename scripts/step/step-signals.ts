/** srun answers TERM and HUP by killing its task outright, and swallows one INT. So signals go through `scancel`. */
import { execFile } from "node:child_process";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import type { Environment } from "../../shared/adapters/connection.ts";
import { messageOf } from "../../shared/core/failure.ts";
import type { ShieldedChild } from "./shielded-child.ts";

/** A task starts within about this of its step's creation. Later tries are rarer, to spare a slurmctld in trouble. */
const RETRY_MS = { first: 200, most: 5000 } as const;
/** Failures before this many are taken for a task that is just starting or ending. */
const QUIET_TRIES = 3;
/** From a step's creation, which Slurm rounds down to a second, until its task surely runs on a healthy node. */
const LAUNCH_MS = 3000;

interface Step {
  id: string;
  createdAtMs: number;
}

export class StepSignals {
  /** The signal that came before the step existed, and so kept the command from running. */
  withdrawnBy: NodeJS.Signals | undefined;
  readonly #srun: ShieldedChild;
  readonly #jobId: string;
  readonly #env: Environment;
  #step: Step | undefined;
  #deliveries = Promise.resolve();

  constructor(srun: ShieldedChild, jobId: string, env: Environment) {
    this.#srun = srun;
    this.#jobId = jobId;
    // A user's defaults for scancel could send the signal elsewhere, or make it ask.
    const kept = Object.entries(env).filter(([name]) => !name.startsWith("SCANCEL_"));
    this.#env = { ...Object.fromEntries(kept), SLURM_TIME_FORMAT: "%s" };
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
          const cause = /error: (.*)/.exec(messageOf(error))?.[1] ?? messageOf(error).trim();
          console.error(`slurmburst: ${signal} has not reached the step yet, and will be sent again: ${cause}`);
        }
        const restMs = Math.min(RETRY_MS.first * 2 ** tries, RETRY_MS.most);
        await sleep(restMs, undefined, { signal: ended }).catch(() => undefined);
      }
    }
  }

  async #deliver(signal: NodeJS.Signals): Promise<void> {
    this.#step ??= (await this.#findStep()) ?? (await this.#withdraw(signal));
    if (this.#step === undefined) return;
    // scancel asks every node of the job, and fails if one of them lacks the step. So only with a single node does
    // that failure mean that the task has yet to start. With more, the task is given time, and the signal goes once.
    const isFailureTelling = this.#env.SLURM_JOB_NUM_NODES === "1";
    if (!isFailureTelling) {
      const restMs = Math.min(this.#step.createdAtMs + LAUNCH_MS - Date.now(), LAUNCH_MS);
      if (restMs > 0) await sleep(restMs, undefined, { signal: this.#srun.ended });
    }
    // Without --verbose, scancel does not say which failure it was.
    const args = ["--verbose", `--signal=${signal.slice("SIG".length)}`, this.#step.id];
    await this.#run("scancel", args).catch((error: unknown) => {
      if (isFailureTelling || !messageOf(error).includes("Invalid job id")) throw error;
    });
  }

  /** Ends an srun that has no step, else returns the step. It is stopped meanwhile, so that it starts no task. */
  async #withdraw(signal: NodeJS.Signals): Promise<Step | undefined> {
    this.#srun.signalGroup("SIGSTOP");
    try {
      const step = await this.#findStep();
      if (step === undefined) {
        this.withdrawnBy = signal;
        this.#srun.signalGroup("SIGTERM");
      }
      return step;
    } finally {
      this.#srun.signalGroup("SIGCONT");
    }
  }

  /** By its srun, since a name of its own would replace the command's SLURM_JOB_NAME. A waiting step has no number. */
  async #findStep(): Promise<Step | undefined> {
    const { stdout } = await this.#run("scontrol", ["--all", "--oneliner", "show", "step", this.#jobId]).catch(
      (error: { stdout?: string }) => {
        if (/^Job step \S+ not found/.test(error.stdout ?? "")) return { stdout: "" };
        throw error;
      },
    );
    const steps = [...stdout.matchAll(/^StepId=(\S+\.\d+) .*?StartTime=(\d+) .* SrunHost:Pid=([^\s.:]+)\S*:(\d+)/gm)];
    const thisHost = hostname().split(".")[0];
    const [, id, seconds] =
      steps.find(([, , , host, pid]) => host === thisHost && this.#srun.includes(Number(pid))) ?? [];
    return id === undefined ? undefined : { id, createdAtMs: Number(seconds) * 1000 };
  }

  #run(tool: string, args: string[]): Promise<{ stdout: string; stderr: string }> {
    return promisify(execFile)(tool, args, { env: this.#env, signal: this.#srun.ended, maxBuffer: Infinity });
  }
}
