import { COMMANDS } from "../core/controller/commands.ts";
import type { Situation } from "../core/fleet/situation.ts";
import type { Clock } from "../ports/clock.ts";
import { randomHex } from "./random.ts";

export const REPORT_POLL_MS = 250;
/** An agent that restarts forgets what it was asked. */
export const ASK_AGAIN_MS = 8000;

interface Line {
  clock: Clock;
  /** Sends a message to the agent. */
  send(body: string): Promise<void>;
  /** Undefined ends the wait. */
  read(): Promise<Situation | undefined>;
}

/** Asks the agent for a report, and waits for the situation with one that was begun after this call. */
export async function awaitFreshReport(line: Line, limitMs: number): Promise<Situation | undefined> {
  const { clock } = line;
  const token = randomHex(clock, 18);
  const request = COMMANDS.encode({ commands: [{ kind: "report", nodes: "", token }] });
  const startMs = clock.nowMs();
  let askAtMs = startMs;
  while (Math.abs(clock.nowMs() - startMs) < limitMs) {
    if (clock.nowMs() >= askAtMs) {
      await line.send(request);
      askAtMs = clock.nowMs() + ASK_AGAIN_MS;
    }
    await clock.sleep(REPORT_POLL_MS);
    const situation = await line.read();
    if (!situation || situation.report?.answers.includes(token)) return situation;
  }
  return undefined;
}
