import { BOOT_FAILURES_FOLDER } from "../core/deployment.ts";
import type { MachineRef } from "../core/machine.ts";
import type { Blobs } from "../ports/blobs.ts";

/** Several times what the boot script writes. Any user of a node can write there too, and at any size. */
const MAX_REPORT_BYTES = 64 * 1024;
/** Leaves room in a node's Reason for the breaker's words around it. */
const MAX_CAUSE_LENGTH = 240;

/** Why the VM says that it could not boot: one line, with nothing that a terminal or Slurm's output gives meaning. */
export async function readBootFailure(blobs: Blobs, { name, id }: MachineRef): Promise<string | undefined> {
  const object = `${BOOT_FAILURES_FOLDER}${name}-${id}.txt`;
  const listed = (await blobs.list(object)).find((each) => each.name === object);
  if (listed === undefined) return undefined;
  const text = listed.sizeBytes > MAX_REPORT_BYTES ? "" : ((await blobs.read(object))?.text ?? "");
  const [line = ""] = text.split("\n", 1);
  const plain = line.replaceAll(/[^\w.,:;()/@*+?'-]+/g, " ").replaceAll(" :", ":");
  return `${plain.slice(0, MAX_CAUSE_LENGTH).trim() || "It gave no readable cause"} (see ${object})`;
}
