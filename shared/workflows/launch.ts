import { type Failure, ProviderError } from "../core/failure.ts";
import { LEASE_MS, launchOf } from "../core/fleet/batches.ts";
import type { Fleet } from "../core/fleet/fleet.ts";
import type { Operation } from "../core/fleet/records.ts";
import { abandon, settle } from "../core/fleet/settle.ts";
import type { Situation } from "../core/fleet/situation.ts";
import type { Launch } from "../core/machine.ts";
import { followAll } from "./observe.ts";
import type { Run } from "./run.ts";

const CALLS_IN_DOUBT = 3;
const DOUBT_BACKOFF_MS = 500;
/** No call is begun later than this before the lease ends, so that it is over before anyone takes the claim over. */
const CALL_MARGIN_MS = 65_000;
/** How soon a claim is taken up again after its outcome could not be learnt. */
const DOUBT_LEASE_MS = 5000;
/** A request id is honoured for at least an hour. Well before that, a claim that made nothing is given up instead. */
const REPEAT_LIMIT_MS = 900_000;

type CallOutcome =
  | { kind: "started"; handle: string }
  | { kind: "refused"; failure: Failure }
  | { kind: "unmade" }
  | { kind: "unknown" };

/** Takes over the claims whose function did not live to record the call's outcome. */
export function takeOverClaims(fleet: Fleet, { nowMs }: Situation): Operation[] {
  const expired = Object.values(fleet.head.operations).filter((each) => !each.handle && each.leaseUntilMs <= nowMs);
  return expired.map((operation) => {
    const renewed = { ...operation, leaseUntilMs: nowMs + LEASE_MS };
    fleet.put("operations", operation.launch.id, renewed);
    return renewed;
  });
}

/** Makes the calls for these claims and records how each went. Returns whether all have started an operation. */
export async function callClaims(run: Run, fresh: Operation[], repeated: Operation[]): Promise<boolean> {
  const outcomes = await Promise.all(
    [...fresh, ...repeated].map(async (operation) => {
      const outcome = await call(run, operation, repeated.includes(operation));
      if (outcome.kind === "started") await followAll(run, [{ id: operation.launch.id, handle: outcome.handle }]);
      return { operation, outcome };
    }),
  );
  await run.record((fleet, situation) => {
    for (const { operation, outcome } of outcomes) noteCall(fleet, operation, outcome, situation);
  });
  return outcomes.every(({ outcome }) => outcome.kind === "started");
}

function noteCall(fleet: Fleet, own: Operation, outcome: CallOutcome, situation: Situation): void {
  const { id } = own.launch;
  const operation = fleet.head.operations[id];
  if (!operation || operation.handle) return;
  if (outcome.kind === "started") return fleet.put("operations", id, { ...operation, handle: outcome.handle });
  // Whoever has taken the claim over may have made the call again since, so only that function can close it.
  if (operation.leaseUntilMs !== own.leaseUntilMs) return;
  if (outcome.kind === "refused") settle(fleet, id, { made: [], failure: outcome.failure }, situation);
  else if (outcome.kind === "unmade") abandon(fleet, id);
  else fleet.put("operations", id, { ...operation, leaseUntilMs: situation.nowMs + DOUBT_LEASE_MS });
}

/** An unknown outcome is only ever repeated unchanged, and a refusal after it counts only if no operation is found. */
async function call(run: Run, operation: Operation, wasCalled: boolean): Promise<CallOutcome> {
  const { capacity, clock, log } = run.ports;
  const launch = launchOf(operation);
  let isInDoubt = wasCalled;
  if (wasCalled) {
    const found = await locate(run, launch);
    if (found.kind !== "unmade" || clock.nowMs() - operation.claimedAtMs > REPEAT_LIMIT_MS) return found;
  }
  for (let count = 0; count < CALLS_IN_DOUBT && clock.nowMs() < operation.leaseUntilMs - CALL_MARGIN_MS; count++) {
    try {
      return { kind: "started", handle: await capacity.create(launch) };
    } catch (error) {
      if (!(error instanceof ProviderError)) throw error;
      const { failure } = error;
      if (failure.kind !== "unknown") {
        const found = isInDoubt ? await locate(run, launch) : undefined;
        return found && found.kind !== "unmade" ? found : { kind: "refused", failure };
      }
      log.warn("A create call has no known outcome, and will be repeated", {
        nodes: operation.launch.nodes,
        error: error.message,
      });
      isInDoubt = true;
      await clock.sleep(DOUBT_BACKOFF_MS * 2 ** count);
    }
  }
  return { kind: "unknown" };
}

async function locate(run: Run, launch: Launch): Promise<CallOutcome> {
  try {
    const handle = await run.ports.capacity.locate(launch);
    return handle === undefined ? { kind: "unmade" } : { kind: "started", handle };
  } catch (error) {
    if (!(error instanceof ProviderError)) throw error;
    return { kind: "unknown" };
  }
}
