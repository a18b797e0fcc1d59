import { setFlagsFromString } from "node:v8";

/**
 * For a process that walks the whole cluster again and again. V8 sizes its heap by the machine's memory, and would let
 * the garbage of those walks grow to several times what is in use. Collecting sooner costs some CPU.
 */
export function keepHeapSmall(): void {
  setFlagsFromString("--heap-growing-percent=30");
  setFlagsFromString("--semi-space-growth-factor=1");
  // The young generation is then too small to be worth waking other threads for.
  setFlagsFromString("--no-parallel-scavenge");
}
