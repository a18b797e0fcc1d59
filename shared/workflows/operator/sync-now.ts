import { messageOf } from "../../core/failure.ts";
import { Fleet } from "../../core/fleet/fleet.ts";
import type { FleetEvent } from "../../core/fleet/history.ts";
import { pickDoomed } from "../../core/fleet/removal.ts";
import type { Situation } from "../../core/fleet/situation.ts";
import { isBlocked, namesOf, unitsOf } from "../../core/fleet/units.ts";
import type { Cloud } from "../cloud.ts";
import { awaitFreshReport } from "../fresh-report.ts";
import { type PassResult, runSync } from "../sync.ts";
import { readControls } from "./controls.ts";

/** Covers an agent that is restarting, and the reading of a large cluster. */
export const REPORT_WAIT_MS = 30_000;
export { ASK_AGAIN_MS, REPORT_POLL_MS } from "../fresh-report.ts";

export interface SyncOutcome extends Pick<PassResult, "events" | "idleBecause" | "coverage"> {
  /** Why the pass could not decide everything, and the cure. */
  problem: string | undefined;
}

/** One pass on a report that was begun after this call. Throws, having decided nothing, if none comes. */
export async function syncNow(cloud: Cloud, { isDry = false } = {}): Promise<SyncOutcome> {
  await readControls(cloud.ports.blobs);
  const situation = await awaitReport(cloud);
  const pass = await runSync(cloud, { isDry });
  const events = [...pass.events, ...handedOver(pass, { ...situation, nowMs: cloud.ports.clock.nowMs() })];
  return { events, idleBecause: pass.idleBecause, coverage: pass.coverage, problem: problemOf(pass) };
}

async function awaitReport(cloud: Cloud): Promise<Situation> {
  const { bus, clock } = cloud.ports;
  const send = (body: string): Promise<void> =>
    bus.publish("commands", body).catch((error: unknown) => {
      const cure = "Check that Pub/Sub can be reached, and that you may publish to the cluster's topics";
      throw new Error(`Cannot ask the agent for a fresh report (${messageOf(error)}). ${cure}.`, { cause: error });
    });
  const situation = await awaitFreshReport({ clock, send, read: () => cloud.readSituation() }, REPORT_WAIT_MS);
  if (situation) return situation;
  throw new Error(
    `No fresh report came from the controller within ${REPORT_WAIT_MS / 1000} s, so nothing was decided. ` +
      "Check that slurmctld and the slurmburst agent are running.",
  );
}

/** A pass logs only what it learns. What it leaves to the agent, `create` and `delete` is read from its records. */
function handedOver({ fleet, needs, idleBecause }: PassResult, situation: Situation): FleetEvent[] {
  const draft = new Fleet(fleet.state);
  const addressed = needs.commands.flatMap((command) => (command.kind === "address" ? command.addresses : []));
  for (const { node } of addressed) draft.note([node], { kind: "repair", text: "Giving Slurm the VM's address" });
  // An idle pass has played those two functions' parts itself.
  if (idleBecause) return draft.history(situation.nowMs).events;
  const units = needs.isCreateDue ? unitsOf(draft, situation).filter((unit) => !isBlocked(fleet, unit, situation)) : [];
  for (const name of units.flatMap(({ lacking }) => namesOf(lacking))) {
    draft.note([name], { kind: "wanted", text: "Asking for a VM: the node is powering up and has none" });
  }
  for (const { name, id } of pickDoomed(draft, situation)) {
    const isRepeat = fleet.get(name)?.vms.some((vm) => vm.id === id && vm.deleteAfterMs !== undefined);
    if (isRepeat) draft.note([name], { kind: "deleting", text: "Deleting the VM again: it is still there" });
  }
  return draft.history(situation.nowMs).events;
}

function problemOf({ coverage, isReportFresh }: PassResult): string | undefined {
  const cure = "Check Compute Engine and your credentials, and run it again.";
  if (coverage === "none") return `The VMs could not be listed, so none was taken for missing or unwanted. ${cure}`;
  if (coverage === "partial") return `Only some of the VMs could be seen, and the rest were left alone. ${cure}`;
  if (isReportFresh) return undefined;
  return "The report was no longer fresh when the pass ended. Check the agent and this machine's clock, and run it again.";
}
