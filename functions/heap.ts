/** Imported before all else, since loading the clients would grow the heap for good. */
import { keepHeapSmall } from "../shared/adapters/small-heap.ts";

// The platform sets this to the entry point. The other functions work in bursts, where speed counts for more.
if (process.env.FUNCTION_TARGET === "slurmsync") keepHeapSmall();
