import { compressHostlist, expandHostlist } from "../../core/slurm/hostlist.ts";
import type { Question } from "../../core/why/subject.ts";
import type { LiveSlurm } from "../../core/why/types.ts";
import { readJobFacts } from "./job-facts.ts";
import { utcRunner } from "./reservations.ts";
import type { SlurmLocation } from "./run.ts";
import { slurmCommands } from "./slurm.ts";
import { readTable } from "./table.ts";

/** What Slurm shows this user now. A question about nodes gets no jobs. */
export async function readLiveSlurm(location: SlurmLocation, question: Question): Promise<LiveSlurm> {
  const atMs = Date.now();
  const run = utcRunner(location);
  const [nodes, jobs] = await Promise.all([
    slurmCommands(location).readNodes(),
    "job" in question ? readJobFacts(run, question.job, question.label) : [],
  ]);
  const waiting = jobs.filter(({ state, required }) => state === "PENDING" && required === undefined);
  const members =
    waiting.length > 0 ? await readTable(run, "sinfo", ["--summarize"], ["PartitionName", "NodeList"]) : [];
  for (const [partitions = "", alike] of Map.groupBy(waiting, ({ partition }) => partition)) {
    const usable = members.flatMap(([name = "", list = ""]) =>
      partitions.split(",").includes(name) ? expandHostlist(list) : [],
    );
    const required = compressHostlist(new Set(usable));
    for (const job of alike) job.required = required;
  }
  return { atMs, jobs, nodes };
}
