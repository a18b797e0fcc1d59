import { setTimeout } from "node:timers/promises";
import type { Clock } from "../ports/clock.ts";

export const systemClock: Clock = {
  steadyMs: () => performance.now(),
  nowMs: () => Date.now(),
  sleep: (durationMs) => setTimeout(durationMs),
  random: () => Math.random(),
};
