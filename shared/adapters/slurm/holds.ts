import { readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import type { HoldableJob, HoldChange } from "../../core/budgets/holds.ts";
import { FULL_BUDGETS_FILE, fullBudgetsText } from "../../core/slurm-conf/budget-rules.ts";
import type { SlurmHolds } from "../../ports/slurm-holds.ts";
import { replaceFile, unlessMissing } from "../spool/durable-files.ts";
import { chunkByBytes } from "./chunks.ts";
import { isRefusal } from "./refusals.ts";
import { type RunSlurm, type SlurmLocation, slurmRunner } from "./run.ts";
import { readTable } from "./table.ts";

/** About 500 jobs. scontrol asks slurmctld once for each, and all must fit one command's deadline. */
const LIST_BYTES = 4000;
/** A suspended job has a priority of 0 without being held, and one that is completing soon waits or is gone. */
const STATES = new Set(["PENDING", "CONFIGURING", "RUNNING"]);

/** `confDir` is the folder of slurm.conf. */
export function slurmHolds(location: SlurmLocation, confDir: string): SlurmHolds {
  const run = slurmRunner(location);
  return {
    readHoldable: () => readHoldable(run),
    changeHolds: (ids, change) => changeHolds(run, ids, change),
    async setFullBudgets(full) {
      const [path, text] = [join(confDir, FULL_BUDGETS_FILE), fullBudgetsText(full)];
      if (text === ((await unlessMissing(readFile(path, "utf8"))) ?? "")) return;
      await (text === "" ? rm(path) : replaceFile(path, text, { mode: 0o644 }));
    },
  };
}

async function readHoldable(run: RunSlurm): Promise<HoldableJob[]> {
  // Without --array, squeue joins an array's waiting tasks in one row, even if their comments differ.
  const columns = ["JobArrayID", "State", "PriorityLong", "Reason", "Account", "UserName", "Partition", "Comment"];
  const rows = await readTable(run, "squeue", ["--array"], columns);
  return rows
    .filter(([, state = ""]) => STATES.has(state))
    .map(([id = "", state, priority, reason, account, user = "", partitions = "", comment]) => {
      if (!/^\d+([_+]\d+)?$/.test(id)) throw new Error(`squeue printed an unreadable job id: ${JSON.stringify(id)}`);
      const isPending = state === "PENDING";
      // A hold can reach a job just after its start. It then keeps no Reason, but still counts at a requeue.
      const kind = reason === "JobHeldUser" || !isPending ? "user" : "other";
      const hold = priority === "0" ? kind : "none";
      return {
        id,
        isPending,
        hold,
        account: textIn(account),
        user,
        partitions: partitions.split(","),
        comment: textIn(comment),
      };
    });
}

function textIn(field = ""): string {
  return field === "(null)" ? "" : field;
}

async function changeHolds(run: RunSlurm, ids: string[], change: HoldChange): Promise<string | undefined> {
  let refusal: string | undefined;
  // Tasks are named together, since Slurm makes a record of its own for each one that is changed alone.
  const targets = [...Map.groupBy(ids, (id) => id.replace(/_\d+$/, "_"))].flatMap(([job, members]) =>
    job.endsWith("_") ? rangesOf(members.map((id) => Number(id.slice(job.length)))).map((it) => `${job}[${it}]`) : job,
  );
  for (const list of chunkByBytes(targets, (target) => target, LIST_BYTES).map((chunk) => chunk.join())) {
    const args =
      change.kind === "comment"
        ? ["update", `jobid=${list}`, `comment=${change.comment}`]
        : [change.kind === "hold" ? "uhold" : "release", list];
    // scontrol goes on to the next job after one is refused.
    await run("scontrol", args).catch((error: unknown) => {
      if (!isRefusal(error)) throw error;
      refusal = error.message;
    });
  }
  return refusal;
}

/** Lists such as `1-4,7`, each short enough for one call. */
function rangesOf(tasks: number[]): string[] {
  const ranges: [number, number][] = [];
  for (const task of tasks.toSorted((a, b) => a - b)) {
    const last = ranges.at(-1);
    if (last?.[1] === task - 1) last[1] = task;
    else ranges.push([task, task]);
  }
  const texts = ranges.map(([first, last]) => (first === last ? String(first) : `${first}-${last}`));
  return chunkByBytes(texts, (text) => text, LIST_BYTES).map((chunk) => chunk.join());
}
