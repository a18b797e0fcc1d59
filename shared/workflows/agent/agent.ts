import { hasPilots } from "../../core/config/sides.ts";
import { COMMANDS } from "../../core/controller/commands.ts";
import { messageOf } from "../../core/failure.ts";
import { decodeOr } from "../../core/formats.ts";
import { expandHostlist } from "../../core/hostlist.ts";
import { Turns } from "../../core/turns.ts";
import { PilotSide } from "../pilots/side.ts";
import { currentLedger, sendItem } from "../spooled-calls.ts";
import { Executor } from "./executor.ts";
import type { AgentPorts, AppliedConfig } from "./ports.ts";
import { Reporter } from "./reporter.ts";
import { Requeues } from "./requeues.ts";
import { applyReserve } from "./reserve.ts";
import { Routine } from "./routine.ts";

/** How soon a call that its hook could not publish is sent. */
const SPOOL_POLL_MS = 2000;
/** How soon a call for pilots is taken up. */
const PILOT_POLL_MS = 500;
const PILOT_CLEAN_MS = 600_000;
const PULL_WAIT_MS = 20_000;
const REQUEUE_POLL_MS = 500;
/** The report after a change in Slurm waits this long, to take in the hook that follows it. */
const SETTLE_MS = 1500;
/** Only a bound: the routine is woken when there is a job to look after. */
const REQUEUE_IDLE_MS = 600_000;

/** The controller's service: sends spooled calls, applies commands and writes reports, until the signal. */
export async function runAgent(ports: AgentPorts, applied: AppliedConfig, signal: AbortSignal): Promise<void> {
  const pilots = ports.pilots && new PilotSide(ports, ports.pilots, applied, (body) => obey(body));
  const reporter = new Reporter(ports, applied, async () => pilots?.hear());
  const requeues = new Requeues(ports);
  const executor = new Executor(ports, applied, requeues);

  const reporting = new Routine(ports, "write a report", async () => {
    await reporter.report();
    return applied().config.tuning.report_seconds * 1000;
  });
  const sending = new Routine(ports, "send the spool", async () => {
    await sendUnsent(ports);
    return SPOOL_POLL_MS;
  });
  const requeueing = new Routine(ports, "restart requeued jobs", async () => {
    if (requeues.isWaiting) await requeues.hurry();
    return requeues.isWaiting ? REQUEUE_POLL_MS : REQUEUE_IDLE_MS;
  });

  const apply = async (body: string): Promise<void> => {
    const message = decodeOr(COMMANDS, body, (error) => ports.log.error("Dropped a message", { error: error.message }));
    for (const command of message?.commands ?? []) {
      if (command.kind === "report") {
        reporter.request(expandHostlist(command.nodes), command.token, command.after);
        reporting.runWithin(0);
      } else if (applied().config.mode === "shadow") {
        ports.log.info("Shadow mode: dropped a command", { command: command.kind });
      } else {
        if (command.kind === "reserve") await applyReserve(ports, applied, command);
        else await executor.apply(command);
        if (requeues.isWaiting) requeueing.runWithin(0);
        // An address changes nothing that a report holds unasked.
        if (command.kind !== "address") reporting.runWithin(SETTLE_MS);
      }
    }
  };
  // The cloud's commands and the pilots' take turns, as each rereads Slurm and then acts on what it read.
  const turns = new Turns();
  const obey = (body: string): Promise<void> => turns.take(() => apply(body));
  const obeying = new Routine(ports, "apply commands", async () => {
    await obeyEach(ports, obey);
    return 0;
  });
  const routines = [reporting, sending, requeueing, obeying, ...(pilots ? pilotRoutines(ports, applied, pilots) : [])];
  await Promise.all(routines.map((routine) => routine.run(signal)));
}

function pilotRoutines(ports: AgentPorts, applied: AppliedConfig, pilots: PilotSide): Routine[] {
  return [
    new Routine(ports, "hear calls for pilots", async () => {
      await pilots.hear();
      return hasPilots(applied().config) ? PILOT_POLL_MS : SPOOL_POLL_MS;
    }),
    new Routine(ports, "make a pass over the pilots", async () => {
      await pilots.sync();
      return applied().config.tuning.report_seconds * 1000;
    }),
    new Routine(ports, "clean up after pilots", async () => {
      if (hasPilots(applied().config)) await ports.pilots?.capacity.clean();
      return PILOT_CLEAN_MS;
    }),
  ];
}

async function sendUnsent(ports: AgentPorts): Promise<void> {
  const contents = await ports.spool.read();
  const unsent = contents.items.filter(({ isSent }) => !isSent);
  const ledger = unsent.length > 0 ? currentLedger(contents, ports.log) : undefined;
  if (ledger) for (const item of unsent) await sendItem(ports, ledger, item);
}

/** A message that fails stays unacknowledged and comes again; it does not hold up the others. */
async function obeyEach({ inbox, log }: AgentPorts, obey: (body: string) => Promise<void>): Promise<void> {
  const done: string[] = [];
  for (const delivery of await inbox.pull(PULL_WAIT_MS)) {
    try {
      await obey(delivery.body);
      done.push(delivery.ackId);
    } catch (error) {
      log.warn("Could not apply a command; it will come again", { error: messageOf(error) });
    }
  }
  if (done.length > 0) await inbox.acknowledge(done);
}
