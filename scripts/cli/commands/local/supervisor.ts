/** A program: gets a plan from `up`, runs that cluster, and stops it on SIGTERM. */
import { once } from "node:events";
import { InputError, messageOf } from "../../../../shared/core/machines/failure.ts";
import type { Outcome, Plan, Step } from "../../../../emulator/local/plan.ts";

let isAnswered = false;
function answer(outcome: Outcome): void {
  isAnswered = true;
  process.send?.(outcome);
}

// Whatever starts a process also ends it in an `exit` listener, so this stops everything at any moment of the start.
for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, () => process.exit(0));
process.on("disconnect", () => {
  // If `up` was killed before the answer, nobody would learn that this cluster runs, so it stops.
  if (!isAnswered) process.exit(1);
});

const [plan] = (await once(process, "message")) as [Plan];
try {
  const { startCluster } = await import("../../../../emulator/local/cluster.ts");
  const { installController } = await import("../../../controller/install.ts");
  const { hookPrograms } = await import("../../../controller/slurm-files.ts");
  await startCluster(plan, { installController, hookPrograms }, (text) =>
    process.send?.({ kind: "step", text } satisfies Step),
  );
  answer({ kind: "ready" });
} catch (error) {
  console.error(error);
  answer({ kind: "failed", message: messageOf(error), isBadInput: error instanceof InputError });
  process.on("disconnect", () => process.exit(1));
}
