import { chunkByBytes } from "./chunks.ts";
import { type RunSlurm, saidBySlurm } from "./run.ts";
import { readTable } from "./table.ts";

/**
 * squeue's rows for those of the jobs that Slurm knows: each job's own number, and then the fields.
 *
 * A listing of the whole queue folds a task that waits again into the row of its array's other waiting tasks. So the
 * jobs that it lacks are asked for by number. To ask so for all would have squeue compare every job with every number.
 */
export async function readJobRows(run: RunSlurm, ids: number[], fields: string[]): Promise<string[][]> {
  const missing = new Set(ids.map(String));
  const read = async (which: string[]): Promise<string[][]> => {
    const rows = await readTable(run, "squeue", ["--states=all", ...which], ["JobID", ...fields]);
    return rows.filter(([id = ""]) => missing.delete(id));
  };
  // squeue fetches one job by itself, and the whole queue for more.
  const found = missing.size > 1 ? [await read([])] : [];
  for (const chunk of chunkByBytes([...missing], String)) {
    const rows = await read([`--jobs=${chunk.join()}`]).catch((error: unknown) => {
      if (saidBySlurm(error, /Invalid job id/)) return [];
      throw error;
    });
    found.push(rows);
  }
  return found.flat();
}
