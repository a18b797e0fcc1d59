import { type Definition, SPARE_DEFINITION } from "../../../core/change/formats.ts";
import { isEqual } from "../../../core/change/key-classes.ts";
import { type Closed, CLOSINGS } from "../../../core/change/plan.ts";
import { OBJECTS } from "../../../core/deployment/resources.ts";
import { compressHostlist } from "../../../core/slurm/hostlist.ts";
import type { Blobs } from "../../../ports/blobs.ts";
import type { Clock } from "../../../ports/clock.ts";
import type { Log } from "../../../ports/log.ts";
import type { SlurmQueue } from "../../../ports/slurm-queue.ts";
import { PAUSE_NOTICE_MS } from "../../steps/run.ts";
import { reportedDefinition } from "./recall.ts";

export interface ClosingPorts {
  queue: SlurmQueue;
  blobs: Blobs;
  clock: Pick<Clock, "sleep">;
  log: Log;
}

/**
 * Keeps new jobs off the nodes that a change affects, with a Slurm reservation, until Slurm and the functions both know
 * their new size.
 */
export class ClosedNodes {
  readonly #ports: ClosingPorts;
  /** True at the start, since an earlier agent may have left nodes closed. */
  #mayBeClosed = true;
  #spare: Definition | undefined;

  constructor(ports: ClosingPorts) {
    this.#ports = ports;
  }

  async closeAlso(wanted: Closed, found: Closed): Promise<"unchanged" | "changed" | "refused"> {
    this.#mayBeClosed = true;
    let outcome: "unchanged" | "changed" = "unchanged";
    for (const closing of CLOSINGS) {
      const added = new Set(wanted[closing]).difference(new Set(found[closing]));
      if (added.size === 0) continue;
      if (!(await this.#ports.queue.close(closing, [...found[closing], ...added]))) return "refused";
      this.#ports.log.info("Closed nodes to new jobs", { nodes: compressHostlist(added), change: closing });
      outcome = "changed";
    }
    // A later edit can move a node from "remove" to "replace", or back. It must leave its old reservation before Slurm
    // reads the new files.
    for (const closing of CLOSINGS) {
      const moved = new Set(wanted[closing === "remove" ? "replace" : "remove"]);
      if (moved.isDisjointFrom(new Set(found[closing]))) continue;
      const rest = new Set([...found[closing], ...wanted[closing]]).difference(moved);
      if (!(await this.#ports.queue.close(closing, [...rest]))) return "refused";
    }
    return outcome;
  }

  /**
   * Opens every closed node that `wanted` lacks. With a `definition`, it first waits until the functions have been told
   * of that. Returns false if some nodes have yet to be opened.
   */
  async openAllBut(wanted: Closed, definition: Definition | undefined): Promise<boolean> {
    const { queue, clock, log } = this.#ports;
    if (definition && definition !== this.#spare) {
      await this.#ports.blobs.write(OBJECTS.definition, SPARE_DEFINITION.encode({ definition }));
      this.#spare = definition;
    }
    if (!this.#mayBeClosed) return true;
    const found = await queue.readClosed();
    const spare = (closing: keyof Closed): Set<string> => new Set(found[closing]).difference(new Set(wanted[closing]));
    const due = CLOSINGS.filter((closing) => spare(closing).size > 0);
    if (due.length > 0 && definition) {
      if (!isEqual(await reportedDefinition(this.#ports.blobs), definition)) return false;
      // A function may still hold the previous report. After this long, it reads the report again before it creates a
      // VM.
      await clock.sleep(PAUSE_NOTICE_MS);
    }
    for (const closing of due) {
      if (!(await queue.close(closing, wanted[closing]))) throw new Error("Slurm refused to change a reservation.");
      log.info("Opened nodes to jobs again", { nodes: compressHostlist(spare(closing)) });
    }
    this.#mayBeClosed = CLOSINGS.some((closing) => wanted[closing].length > 0);
    return true;
  }

  async isReportBehind(definition: Definition): Promise<boolean> {
    return !isEqual((await reportedDefinition(this.#ports.blobs)) ?? definition, definition);
  }
}

/**
 * Those of the nodes that the agent may power up. The functions may not know a closed node's new hardware yet, and would
 * make its VM of the old kind. Its flags do not tell, since Slurm sets them up to 5 s after a closing or a restart.
 */
export async function withoutClosed(slurm: Pick<SlurmQueue, "readClosed">, names: string[]): Promise<string[]> {
  if (names.length === 0) return names;
  const closed = new Set(Object.values(await slurm.readClosed()).flat());
  return names.filter((name) => !closed.has(name));
}
