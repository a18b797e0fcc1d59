import { isOnOtherSide } from "../config/sides.ts";
import { jobsByNode, type ReportedNode, type SlurmView } from "../controller/report.ts";
import { expandHostlist } from "../hostlist.ts";
import type { HookMessage } from "../messages.ts";
import { findNode } from "../names.ts";
import { hasLowMemory } from "../reasons.ts";
import { isAllocated, isDown, isPowerDownPending, isRebooting, type NodeState, powerPhase } from "../slurm-state.ts";
import { NEVER } from "../stamp.ts";
import type { Wish } from "./records.ts";
import type { Situation } from "./situation.ts";

/** For a VM whose node Slurm has said nothing about. */
export const NO_WORD: Wish = { stamp: NEVER, want: "wait", endedAt: NEVER };

export function wishesIn(message: HookMessage): [string, Wish][] {
  const { stamp } = message;
  if (message.kind === "suspend") {
    const wish: Wish = { stamp, want: "gone", endedAt: stamp, isAsked: true, call: stamp };
    return expandHostlist(message.nodes).map((name) => [name, wish]);
  }
  const jobs = jobsByNode(message.jobs);
  return message.groups.flatMap(({ nodes, endedAt, wasUp }) =>
    expandHostlist(nodes).map((name): [string, Wish] => [
      name,
      {
        stamp,
        want: "boot",
        endedAt,
        wasUp: wasUp || undefined,
        isAsked: true,
        call: stamp,
        jobs: idsOf(jobs.get(name)),
      },
    ]),
  );
}

/** What the report says of a node, if there is a report. */
export function reportedWish({ config, configVersion, report }: Situation, name: string): Wish | undefined {
  if (!report) return undefined;
  const node = report.nodes.get(name);
  const isConfigured = findNode(config, name) !== undefined;
  if (node && isConfigured) return wishOf(node, report, name);
  // Either side may be ahead of the other in a change of configuration, so both must have dropped the node.
  // One that went from VMs to pilots, or back, has left this machine behind, however busy it is on its new one.
  const isDropped = node ? isOnOtherSide(config, name) : !isConfigured;
  const isOrphan = isDropped && report.configVersion === configVersion;
  return { stamp: report.stamp, want: isOrphan ? "gone" : "wait", endedAt: NEVER };
}

function wishOf({ state, life }: ReportedNode, report: SlurmView, name: string): Wish {
  const { call, endedAt, stage } = life;
  // A call that came after the report's stamp may be newer than the state that was read.
  const laterCall = call && call.stamp > report.stamp ? call : undefined;
  const want = laterCall ? WANT_OF_CALL[laterCall.kind] : wantOf(state);
  return {
    stamp: laterCall?.stamp ?? report.stamp,
    want,
    endedAt,
    wasUp: stage === "up" || undefined,
    isAsked: (call && WANT_OF_CALL[call.kind] === want) || undefined,
    call: call?.stamp,
    jobs: want === "gone" ? undefined : idsOf(report.jobs.get(name)),
  };
}

const WANT_OF_CALL = { resume: "boot", suspend: "gone" } as const;

export function wantOf(state: NodeState): Wish["want"] {
  switch (powerPhase(state)) {
    case "poweringUp":
      return isDown(state) ? "wait" : "boot";
    case "up": {
      const isLeaving = isPowerDownPending(state) && !isAllocated(state);
      return isDown(state) || isRebooting(state) || isLeaving || hasLowMemory(state) ? "wait" : "up";
    }
    case "aboutToResume":
      return "wait";
    case "poweringDown":
    case "poweredDown":
      return "gone";
  }
}

function idsOf(jobs: { id: number }[] | undefined): number[] | undefined {
  return jobs?.map(({ id }) => id);
}

export function newerWish(a: Wish, b: Wish): Wish {
  const wish = newerWord(a, b);
  const call = Math.max(a.call ?? NEVER, b.call ?? NEVER);
  return call === (wish.call ?? NEVER) ? wish : { ...wish, call };
}

/** Two accounts of one hook call can differ in what else they knew: the hook its jobs, the report a sighting. */
function newerWord(a: Wish, b: Wish): Wish {
  if (a.stamp === b.stamp) {
    const fuller = b.endedAt > a.endedAt || (b.endedAt === a.endedAt && b.wasUp) ? b : a;
    return { ...fuller, jobs: a.jobs ?? b.jobs };
  }
  const [older, newer] = a.stamp < b.stamp ? [a, b] : [b, a];
  // A new epoch begins with no memory of what ended when.
  if (newer.endedAt >= older.endedAt) return newer;
  return { ...newer, endedAt: older.endedAt, wasUp: newer.wasUp ?? older.wasUp };
}
