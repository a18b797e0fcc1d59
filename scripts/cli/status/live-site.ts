import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import type { Command } from "commander";
import type { SlurmLocation } from "../../../shared/adapters/slurm/run.ts";
import { messageOf } from "../../../shared/core/machines/failure.ts";
import type { Blobs } from "../../../shared/ports/blobs.ts";
import { readFleetStatus } from "../../../shared/workflows/state/fleet-status.ts";
import { configLocation, loadConfig } from "../context.ts";
import { within } from "../deadline.ts";
import type { FleetReading } from "./fleet-reading.ts";

/**
 * The bucket usually answers in well under a second. During an outage, `status` should still show Slurm's side
 * promptly.
 */
const BUCKET_DEADLINE_MS = 8000;

export function slurmOnPath(): string | undefined {
  return process.env.PATH?.split(delimiter).find((dir) => dir !== "" && existsSync(join(dir, "scontrol")));
}

/** The Slurm that the person's own `scontrol` would ask, else the configuration's. */
export async function findSlurm(command: Command): Promise<SlurmLocation> {
  const { env } = process;
  const onPath = slurmOnPath();
  if (onPath) return { binDir: onPath, env };
  const loaded = await inTime(loadConfig(command)).catch(() => undefined);
  return { binDir: loaded?.config.slurm_bin_dir, env };
}

/** The reader never rejects: a failure is returned as `absence`. */
export function fleetReader(command: Command): () => Promise<FleetReading> {
  let blobs: Blobs | undefined;
  const read = async (): Promise<FleetReading> => {
    const location = configLocation(command);
    const { openBucket } = await import("../operator-access.ts");
    const { lastReport } = await import("../../../shared/workflows/agent/change/recall.ts");
    blobs ??= (await openBucket(location)).ports.blobs;
    const [published, report] = await Promise.all([readFleetStatus(blobs), lastReport(blobs)]);
    if (!published)
      return {
        fleet: null,
        absence: "No sync pass has published it yet. If a minute does not change that, run: slurmburst doctor",
      };
    const kept = report?.definition?.kept;
    return {
      ...published,
      // Its hundreds of points are for a plot, and would fill `status --json`.
      trend: undefined,
      appliedVersion: report?.configVersion ?? null,
      waiting: report?.waiting ?? [],
      ...(kept && { kept }),
      ...(report?.agentHost !== undefined && { activeAgent: report.agentHost }),
    };
  };
  return () => inTime(read()).catch((error: unknown) => ({ fleet: null, absence: messageOf(error) }));
}

function inTime<T>(work: Promise<T>): Promise<T> {
  const message = `The bucket did not answer within ${BUCKET_DEADLINE_MS / 1000} s. Run: slurmburst doctor`;
  return within(BUCKET_DEADLINE_MS, message, work);
}
