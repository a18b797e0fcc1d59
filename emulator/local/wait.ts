import { setTimeout as sleep } from "node:timers/promises";

/** Short enough not to be noticed, long enough to leave the processor to what is being waited for. */
const POLL_MS = 50;

/** Whether the condition came to hold in time. */
export async function becomesTrue(condition: () => boolean | Promise<boolean>, limitMs: number): Promise<boolean> {
  const deadline = performance.now() + limitMs;
  while (!(await condition())) {
    if (performance.now() > deadline) return false;
    await sleep(POLL_MS);
  }
  return true;
}
