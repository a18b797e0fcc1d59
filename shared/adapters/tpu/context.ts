import type { Config } from "../../core/config/types.ts";
import type { Clock } from "../../ports/clock.ts";
import type { TpuCaller } from "./caller.ts";

/** What every part of the adapter works with. */
export interface TpuContext {
  caller: TpuCaller;
  project: string;
  cluster: string;
  /** Where the cluster's objects are, for a configuration that does not say. */
  bucketPath?: string;
  clock: Clock;
  /** The configuration that the present request goes by. */
  config(): Config;
}
