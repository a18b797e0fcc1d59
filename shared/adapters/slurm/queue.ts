/**
 * Nodes are closed with a reservation. A DRAIN would end the job of a node that still boots, replace a person's Reason,
 * and be cleared by the very power-down that it leads up to.
 */
import type { QueuedJob } from "../../core/change/job-fit.ts";
import type { Closed, Closing } from "../../core/change/plan.ts";
import { compressHostlist, expandHostlist } from "../../core/slurm/hostlist.ts";
import type { SlurmQueue } from "../../ports/slurm-queue.ts";
import { FLAGS, isAccepted } from "./reservations.ts";
import { gpusIn } from "./jobs.ts";
import { type RunSlurm, type SlurmLocation, slurmRunner } from "./run.ts";
import { readTable } from "./table.ts";

const COLUMNS = [
  "JobID State Partition NodeList ReqNodes Feature",
  "NumNodes NumCPUs MinCpus MinMemory tres-per-node tres-per-job tres-per-task",
];

/** The job's number, the upper end of its range of nodes, and its memory if that is for each CPU. */
const PENDING_JOB =
  /^JobId=(\d+) .*? JobState=PENDING .*? NumNodes=\d+(?:-(\d+))? .*? MinMemory(?:CPU=(\S+)|Node=\S+) /gm;

/** The model in a request such as `gres:gpu:l4:2` or `gres/gpu:l4`. A number alone is a count. */
const GPU_MODEL = /(?:^|,)(?:gres[:/])?gpu:(?!\d+(?:,|$))([^:=,]+)/;

export function slurmQueue(location: SlurmLocation): SlurmQueue {
  const run = slurmRunner(location);
  return {
    readQueue: () => readQueue(run),
    readClosed: () => readClosed(run),
    async close(closing, nodes) {
      const name = `reservationname=${nameOf(closing)}`;
      const exists = (await readClosed(run))[closing].length > 0;
      if (nodes.length === 0) return !exists || isAccepted(run, ["delete", name]);
      const list = `nodes=${compressHostlist(nodes)}`;
      if (exists) return isAccepted(run, ["update", name, list]);
      const settings = ["starttime=now", "duration=infinite", "users=root", `flags=${FLAGS.join(",")}`];
      return isAccepted(run, ["create", "reservation", name, list, ...settings]);
    },
  };
}

function nameOf(closing: Closing): string {
  return `slurmburst_change_${closing}`;
}

export async function readClosed(run: RunSlurm): Promise<Closed> {
  const text = await run("scontrol", ["--oneliner", "show", "reservation"]);
  const nodesOf = (closing: Closing): string[] =>
    expandHostlist(hostlistIn(new RegExp(`^ReservationName=${nameOf(closing)} .*? Nodes=(\\S*)`, "m").exec(text)?.[1]));
  return { replace: nodesOf("replace"), remove: nodesOf("remove") };
}

/** Without --states, squeue lists the jobs that have not ended, and those that are completing. */
async function readQueue(run: RunSlurm): Promise<QueuedJob[]> {
  const rows = await readTable(
    run,
    "squeue",
    [],
    COLUMNS.flatMap((names) => names.split(" ")),
  );
  const hasPending = rows.some(([, state]) => state === "PENDING");
  const requests = hasPending ? await readRequests(run) : undefined;
  const defaults = hasPending ? await readDefaultMbPerCpu(run) : undefined;
  return rows.map(([id, state = "", partitions = "", nodes, required, features = "", ...amounts]) => {
    const [nodeCount, cpus, cpusPerNode, memory, gres, gresOfJob, gresOfTask] = amounts;
    const { maxNodes, mbPerCpu } = requests?.get(Number(id)) ?? {};
    // A job that asked for no memory shows its partition's default, and gets the new default with other hardware.
    const isDefault = partitions.split(",").some((name) => defaults?.get(name) === mbPerCpu);
    return {
      id: Number(id),
      state,
      partitions: partitions.split(","),
      nodes: hostlistIn(nodes),
      required: hostlistIn(required),
      constraint: features === "(null)" ? "" : features,
      nodeCount: amountIn(nodeCount),
      maxNodes,
      cpus: amountIn(cpus),
      gpus: gpusIn(gresOfJob),
      gpuModel: GPU_MODEL.exec([gres, gresOfJob, gresOfTask].join())?.[1],
      mbPerCpu: isDefault ? undefined : mbPerCpu,
      perNode: {
        cpus: amountIn(cpusPerNode),
        memoryMb: mbPerCpu === undefined ? mbIn(memory) : 0,
        gpus: gpusIn(gres) || gpusIn(gresOfTask) || Math.min(gpusIn(gresOfJob), 1),
      },
    };
  });
}

/**
 * By job. squeue does not tell `-N1` from its own estimate of one node, nor memory for each CPU from that for each
 * node.
 */
async function readRequests(run: RunSlurm): Promise<Map<number, Pick<QueuedJob, "maxNodes" | "mbPerCpu">>> {
  const text = await run("scontrol", ["--all", "--oneliner", "show", "job"], {
    cut: (lines) => Array.from(lines.matchAll(PENDING_JOB), ([, ...fields]) => `${fields.join(" ")}\n`).join(""),
  });
  return new Map(
    text.split("\n").map((line) => {
      const [id, most, memory] = line.split(" ");
      return [Number(id), { maxNodes: amountIn(most) || undefined, mbPerCpu: mbIn(memory) || undefined }];
    }),
  );
}

async function readDefaultMbPerCpu(run: RunSlurm): Promise<Map<string, number>> {
  const text = await run("scontrol", ["--all", "--oneliner", "show", "partition"]);
  const found = text.matchAll(/^PartitionName=(\S+) .* DefMemPerCPU=(\d+)/gm);
  return new Map(Array.from(found, ([, name = "", mb]) => [name, Number(mb)]));
}

const MB_PER_UNIT: Record<string, number> = { G: 1024, T: 1024 ** 2 };

function mbIn(text = ""): number {
  return amountIn(text) * (MB_PER_UNIT[text.at(-1) ?? ""] ?? 1);
}

/** The first number, so the lower end of a range. */
function amountIn(text = ""): number {
  return Number.parseFloat(text) || 0;
}

/** A user wrote some of these lists. One that cannot be read names none of our nodes, and must not stop the others. */
function hostlistIn(text = ""): string {
  try {
    return text === "(null)" || expandHostlist(text).length === 0 ? "" : text;
  } catch {
    return "";
  }
}
