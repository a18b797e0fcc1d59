/** A VM whose boot fails writes the cause to the bucket and powers off. This reads those reports. */
import pLimit from "p-limit";
import { BOOT_FAILURES_FOLDER } from "../../core/deployment/resources.ts";
import type { FleetDraft } from "../../core/fleet/records/draft.ts";
import type { Sighting } from "../../core/fleet/intake/sighting.ts";
import { isStopped, workingVms } from "../../core/fleet/records/vm-state.ts";
import type { MachineRef } from "../../core/machines/machine.ts";
import type { Blobs } from "../../ports/blobs.ts";

/** Several times what the boot script writes. Any user of a node can write there too, and at any size. */
const MAX_REPORT_BYTES = 64 * 1024;
/** Leaves room in a node's Reason for the text that an open breaker puts around the cause. */
const MAX_CAUSE_LENGTH = 240;
/** A wave of preemptions can stop thousands of booting VMs. Reads that all began at once would outlast their deadline. */
const READS_AT_ONCE = 20;

/**
 * The cause that the VM reported, if any: one line, without characters that mean something to a terminal or in Slurm's
 * output.
 */
export async function readBootFailure(blobs: Blobs, { name, id }: MachineRef): Promise<string | undefined> {
  const object = `${BOOT_FAILURES_FOLDER}${name}-${id}.txt`;
  const listed = (await blobs.list(object)).find((each) => each.name === object);
  if (listed === undefined) return undefined;
  const text = listed.sizeBytes > MAX_REPORT_BYTES ? "" : ((await blobs.read(object))?.text ?? "");
  const [line = ""] = text.split("\n", 1);
  const plain = line.replaceAll(/[^\w.,:;()/@*+?'-]+/g, " ").replaceAll(" :", ":");
  return `${plain.slice(0, MAX_CAUSE_LENGTH).trim() || "It gave no readable cause"} (see ${object})`;
}

/**
 * Adds its report to each booting VM that a sync pass sees stopped. The pass may come before the audit event, and a job
 * is told only the first cause.
 */
export async function withBootFailures(blobs: Blobs, fleet: FleetDraft, sightings: Sighting[]): Promise<Sighting[]> {
  const limit = pLimit(READS_AT_ONCE);
  const explain = async (sighting: Sighting): Promise<Sighting> => {
    const stopped = sighting.present.find(isStopped);
    const record = stopped && fleet.get(sighting.name);
    if (record?.wish.want !== "boot" || !workingVms(record).some(({ id }) => id === stopped?.id)) return sighting;
    const text = stopped && (await limit(readBootFailure, blobs, stopped));
    return text ? { ...sighting, event: { code: "boot-failed", text, id: stopped.id } } : sighting;
  };
  return Promise.all(sightings.map(explain));
}
