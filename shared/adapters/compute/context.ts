import type { Clock } from "../../ports/clock.ts";
import type { Caller } from "./caller.ts";

/** What every part of the adapter works with. */
export interface Context {
  caller: Caller;
  project: string;
  cluster: string;
  /** Where the cluster's objects are, for a configuration that does not say. */
  bucketPath?: string;
  clock: Clock;
}
