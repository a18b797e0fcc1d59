import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { askCluster } from "../control-client.ts";
import type { Layout } from "../layout.ts";
import type { CallListing, VmListing } from "../routes.ts";
import { type Event, Narrator } from "./narrator.ts";

const POLL_MS = 300;
/** Each half of the story takes about ten seconds. */
const CHAPTER_LIMIT_MS = 180_000;
const JOB = `srun sh -c 'echo "Hello from $SLURMD_NODENAME, task $SLURM_PROCID of $SLURM_NTASKS"'`;
const JOB_OUTPUT = "job.out";
const UNDER_WAY = ["PENDING", "CONFIGURING", "RUNNING", "COMPLETING"];

/** A four-node job on a running cluster, from `sbatch` until its VMs are gone. */
export class Story {
  readonly #layout: Layout;
  readonly #signal: AbortSignal;
  readonly #narrator: Narrator;
  #callsTold = 0;
  #jobState = "";

  constructor(layout: Layout, signal: AbortSignal) {
    this.#layout = layout;
    this.#signal = signal;
    this.#narrator = new Narrator(layout.log);
  }

  async tell(): Promise<void> {
    console.log(`\n== The nodes have no VMs yet\n$ sinfo\n${await this.#run("sinfo")}`);
    console.log(`\n== A job asks for four of them\n$ sbatch -N4 job.sh    # ${JOB}`);
    const id = await this.#run("sbatch", "--parsable", "-N4", `--output=${JOB_OUTPUT}`, `--wrap=${JOB}`);
    await this.#follow(id, "the job to end", () => !UNDER_WAY.includes(this.#jobState));
    if (this.#jobState !== "COMPLETED") throw new Error(`The job ended as ${this.#jobState}.`);

    const output = readFileSync(join(this.#layout.dir, JOB_OUTPUT), "utf8").trimEnd();
    console.log(`\n== The job's output\n${output}`);
    console.log("\n== The nodes are idle, so Slurm gives them up");
    const hasNoVm = async (): Promise<boolean> => (await askCluster<VmListing[]>(this.#layout.dir, "vms")).length === 0;
    await this.#follow(id, "the VMs to be deleted", hasNoVm);
    console.log(`\n== No VM is left\n$ slurmburst local vms\n${await this.#run("slurmburst", "local", "vms")}`);
  }

  async #follow(jobId: string, what: string, isOver: () => boolean | Promise<boolean>): Promise<void> {
    const deadlineMs = performance.now() + CHAPTER_LIMIT_MS;
    while (performance.now() < deadlineMs) {
      const changes = await this.#jobChanges(jobId);
      const isDone = await isOver();
      this.#narrator.tell([...changes, ...(await this.#newCalls())]);
      if (isDone) return;
      await sleep(POLL_MS, undefined, { signal: this.#signal });
    }
    throw new Error(`Waited ${CHAPTER_LIMIT_MS / 1000} s for ${what}.`);
  }

  async #jobChanges(id: string): Promise<Event[]> {
    const state = await this.#run("squeue", "--noheader", "--states=all", `--jobs=${id}`, "--format=%T");
    if (state === this.#jobState) return [];
    this.#jobState = state;
    return [{ atMs: Date.now(), speaker: "Slurm", text: `Job ${id} is ${state}` }];
  }

  async #newCalls(): Promise<Event[]> {
    const calls = (await askCluster<CallListing[]>(this.#layout.dir, "calls")).slice(this.#callsTold);
    this.#callsTold += calls.length;
    return calls.map(({ at, method }) => ({ atMs: at, speaker: "Compute API", text: method }));
  }

  /** As a person would, after `. DIR/env`. */
  async #run(...argv: string[]): Promise<string> {
    const options = { cwd: this.#layout.dir, signal: this.#signal };
    const { stdout } = await promisify(execFile)("sh", ["-c", '. ./env && exec "$@"', "sh", ...argv], options);
    return stdout.trimEnd();
  }
}
