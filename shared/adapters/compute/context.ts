import type { Clock } from "../../ports/clock.ts";
import type { Caller } from "./caller.ts";

/** What every part of the adapter works with. */
export interface Context {
  caller: Caller;
  project: string;
  cluster: string;
  clock: Clock;
}
