import pLimit from "p-limit";
import { hasPilots } from "../../core/config/sides.ts";
import { nodesOf } from "../../core/controller/command-batches.ts";
import type { Command } from "../../core/controller/commands.ts";
import { readableCommands } from "../../core/controller/refusal.ts";
import { PilotSide } from "../pilots/side.ts";
import { currentLedger, sendItem } from "../state/spooled-calls.ts";
import { attemptBatch } from "./attempt.ts";
import { BudgetKeeper } from "./budgets.ts";
import { Executor } from "./commands/executor.ts";
import { CommandQueue } from "./commands/queue.ts";
import { Receiver } from "./commands/receiver.ts";
import type { AgentPorts, AppliedConfig } from "./ports.ts";
import { Reporter } from "./reporter.ts";
import { Requeues } from "./requeues.ts";
import { Routine } from "./routine.ts";
import { SpareKeeper } from "./spares.ts";

/** How often the spool is searched for hook calls that their hook could not publish. */
const SPOOL_POLL_MS = 2000;
/** How often the spool is searched for hook calls for pilots. */
const PILOT_POLL_MS = 500;
const PILOT_CLEAN_MS = 600_000;
const REQUEUE_POLL_MS = 500;
/** After the agent changes Slurm, its next report waits this long, to include the hook call that the change causes. */
const SETTLE_MS = 1500;
/** A long sleep is safe: the routine is woken whenever there is a requeued job to look after. */
const REQUEUE_IDLE_MS = 600_000;

/** The controller's service: sends spooled calls, applies commands and writes reports, until the signal. */
export async function runAgent(ports: AgentPorts, applied: AppliedConfig, signal: AbortSignal): Promise<void> {
  const pilots = ports.pilots && new PilotSide(ports, ports.pilots, applied, (body) => obey(body));
  const reporter = new Reporter(ports, applied, async () => pilots?.takeHookCalls());
  const requeues = new Requeues(ports);
  const executor = new Executor(ports, applied, requeues, reporter.jobs);
  // Whatever changes a node's state takes turns, since each reads Slurm and then acts on what it read.
  const inTurn = pLimit(1);
  const spares = new SpareKeeper(ports, applied, inTurn, () => reporting.runWithin(SETTLE_MS));
  const warming = new Routine(ports, "keep warm spares", () => spares.look());
  const budgets = ports.holds && new BudgetKeeper(ports, ports.holds, applied);
  const budgeting = budgets && new Routine(ports, "keep the budgets", () => budgets.look());

  const reporting: Routine = new Routine(ports, "write a report", async () => {
    await reporter.report(spares.nodes);
    return applied().config.tuning.report_seconds * 1000;
  });
  let { config, definition } = applied();
  const sending = new Routine(ports, "send the spool", async () => {
    // Report a changed definition at once: the functions learn only from a report which nodes Slurm has.
    if (applied().definition !== definition) reporting.runWithin(0);
    if (applied().config !== config) for (const routine of [warming, budgeting]) routine?.runWithin(0);
    ({ config, definition } = applied());
    await sendUnsent(ports);
    return SPOOL_POLL_MS;
  });
  const requeueing = new Routine(ports, "restart requeued jobs", async () => {
    if (requeues.isWaiting) await requeues.hurry();
    return requeues.isWaiting ? REQUEUE_POLL_MS : REQUEUE_IDLE_MS;
  });

  const apply = async (batch: Command[]): Promise<void> => {
    const kind = batch[0]?.kind;
    if (kind === "report") {
      for (const each of batch) if (each.kind === kind) reporter.request(nodesOf(each), each.token, each.after);
      reporting.runWithin(0);
    } else if (applied().config.mode === "shadow") {
      for (const each of batch) ports.log.info("Shadow mode: dropped a command", { command: each.kind });
    } else {
      await attemptBatch(ports, "apply a command", { command: kind }, batch, (part) => executor.apply(part));
      for (const each of batch) if (each.kind === "dropSpare") spares.noteGivenUp(each.nodes);
      // A new address calls for no report, since a report holds only the addresses that a sync pass asked about.
      if (kind === "address") return;
      if (requeues.isWaiting) requeueing.runWithin(0);
      reporting.runWithin(SETTLE_MS);
    }
  };
  const queue = new CommandQueue(ports.clock, (batch, lane) =>
    lane === "addresses" ? apply(batch) : inTurn(() => apply(batch)),
  );
  const obey = async (body: string): Promise<void> =>
    queue.add(readableCommands(body, (error) => ports.log.error("Dropped a message", { error: error.message })));
  const routines = [
    reporting,
    sending,
    requeueing,
    new Receiver(ports, obey),
    warming,
    ...(budgeting ? [budgeting] : []),
    ...(pilots ? pilotRoutines(ports, applied, pilots) : []),
  ];
  await Promise.all(routines.map((routine) => routine.run(signal)));
}

function pilotRoutines(ports: AgentPorts, applied: AppliedConfig, pilots: PilotSide): Routine[] {
  return [
    new Routine(ports, "read the hook calls for pilots", async () => {
      await pilots.takeHookCalls();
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
