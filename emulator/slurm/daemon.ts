import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, openSync, readFileSync } from "node:fs";
import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

/** slurmctld took 15 s to start with 50,000 nodes on an idle machine. */
const WAIT_LIMIT_MS = 90_000;
const POLL_MS = 25;

/** A program that runs in the foreground as our child, with its output in a file. */
export class Daemon {
  readonly #child: ChildProcess;
  readonly #name: string;
  readonly #outputPath: string;
  #hasEnded = false;

  constructor(program: string, args: string[], env: NodeJS.ProcessEnv, outputPath: string) {
    const output = openSync(outputPath, "w");
    this.#name = basename(program);
    this.#outputPath = outputPath;
    this.#child = spawn(program, args, { env, cwd: "/", stdio: ["ignore", output, output] });
    closeSync(output);
    for (const event of ["exit", "error"]) {
      this.#child.once(event, () => {
        this.#hasEnded = true;
      });
    }
  }

  /** Empty once it has ended, since the number may then be another process's. */
  get pids(): number[] {
    return this.#hasEnded || this.#child.pid === undefined ? [] : [this.#child.pid];
  }

  async waitUntilReady(isReady: () => boolean | Promise<boolean>): Promise<void> {
    await waitFor(`${this.#name} to start; see ${this.#outputPath}`, async () => {
      if (!this.#hasEnded) return isReady();
      const lastLines = readFileSync(this.#outputPath, "utf8").trim().split("\n").slice(-8).join("\n");
      throw new Error(`${this.#name} ended as it started:\n${lastLines}`);
    });
  }

  async end(signal: NodeJS.Signals): Promise<void> {
    this.#child.kill(signal);
    await waitFor(`${this.#name} to end`, () => this.#hasEnded);
  }
}

export async function waitFor(what: string, isDone: () => boolean | Promise<boolean>): Promise<void> {
  const deadlineMs = Date.now() + WAIT_LIMIT_MS;
  while (!(await isDone())) {
    if (Date.now() > deadlineMs) throw new Error(`Waited ${WAIT_LIMIT_MS / 1000} s for ${what}.`);
    await sleep(POLL_MS);
  }
}
