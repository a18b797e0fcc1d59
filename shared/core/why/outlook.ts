import { FAULT_CURE, isFaultText } from "../config/faults.ts";
import { isPersons } from "../controller/reason-memory.ts";
import { awaitsReplacement } from "../controller/replacing.ts";
import type { ReportedNode } from "../controller/report.ts";
import { NO_END_MS } from "../fleet/failure/cooldown.ts";
import { faultCodeOf, faultTextOf } from "../fleet/failure/slurm-faults.ts";
import { causeIn, codeOf, failedCheckOf, faultOf, hasTimedOut, isOurReason } from "../slurm/reasons.ts";
import {
  hasRebootPending,
  isDown,
  isDrained,
  isOut,
  isPowerDownPending,
  isStranded,
  type NodeState,
  powerPhase,
} from "../slurm/node-state.ts";
import type { FleetStatus } from "../status/types.ts";
import { cureFor } from "./cures.ts";
import { repairOf } from "./unhealthy.ts";
import type { DatedEvent, Outlook } from "./types.ts";

export interface NodeCase {
  name: string;
  nodeset: string;
  /** "VM" or "pilot". The default is "VM". */
  noun?: string;
  reported: ReportedNode | undefined;
  /** The node's events that are too new for the report to show. */
  news: DatedEvent[];
  events: DatedEvent[];
  rest: FleetStatus["rests"][number] | undefined;
  /** Why the nodeset's unhealthy nodes are not repaired. */
  repairStop?: string;
  idleBecause: string | undefined;
  isHeld: boolean;
  isStatic: boolean;
}

export function timeText(atMs: number): string {
  return `${new Date(atMs).toISOString().slice(0, 19)}Z`;
}

export function sentence(text: string): string {
  return /[.!?]$/.test(text) ? text : `${text}.`;
}

/** Compute's error takes three sentences and names only the last zone. The steps keep it whole. */
export function briefOf(cause: string): string {
  return cause.replace(
    /ZONE_RESOURCE_POOL_EXHAUSTED\w*: .*? \| Tried ([^|]*[^| ])/s,
    (_, tried: string) => `The cloud had no capacity for ${tried}`,
  );
}

/** How one node stands. Of several things that keep it from coming up, only the first is told. */
export function outlookOf(node: NodeCase): Outlook {
  const { name, reported, news, events } = node;
  if (reported && isPersons(reported)) return setByPerson(name, reported);
  const phase = reported && powerPhase(reported.state);
  const turn = news.findLast(({ kind }) => kind === "wanted" || kind === "failed" || kind === "joined");
  // These failures are found in a report, so the report already shows them even if their event is newer.
  const isFromReport = ["slurm-fault", "low-memory", "unhealthy"].includes(turn?.code ?? "");
  if (turn?.kind === "failed" && !isFromReport) return failed(node, turn.code, turn.text);
  if (turn?.kind === "joined") return up(node);
  if (turn?.kind === "wanted") return comingUp(node);
  if (!reported) {
    return {
      now: `The controller has not reported ${name}.`,
      next: "Slurm can use the node once the agent runs and has applied the configuration.",
      cure: "Run `slurmburst doctor`.",
    };
  }
  const { state } = reported;
  if (awaitsReplacement(reported)) return awaitingReplacement(node);
  if (isOut(state)) return outOfService(node, state);
  if (isStranded(state)) return stranded(node);
  if (phase === "up") return up(node);
  if (phase === "poweringUp" || phase === "aboutToResume") return comingUp(node);
  const last = events.findLast(({ kind }) => kind === "wanted" || kind === "failed");
  const failure = last?.kind === "failed" ? last : undefined;
  const stands = `${name} is ${phase === "poweringDown" ? "powering" : "powered"} down`;
  return {
    now: sentence(failure ? `${stands}, after a failure: ${briefOf(failure.text)}` : stands),
    next: node.isStatic ? "It is static, so a sync pass powers it up." : "Slurm powers it up when a job needs it.",
    cure: cureFor(failure?.code, name, node.nodeset, node.noun),
    ...obstacle(node, failure?.text),
  };
}

function outOfService(node: NodeCase, state: NodeState): Outlook {
  const { name, nodeset, noun = "VM" } = node;
  const fault = faultOf(state);
  if (hasRebootPending(state) || (!fault && !isOurReason(state) && !isDown(state) && isPowerDownPending(state))) {
    const what = hasRebootPending(state) ? "reboot" : "power-down";
    return {
      now: `${name} takes no new job, as a person has asked Slurm for a ${what}.`,
      next: `Slurm carries the ${what} out once the node's jobs have ended.`,
    };
  }
  if (fault && fault !== "timedOut") {
    const outlook = failed(node, faultCodeOf(state), faultTextOf(state));
    const check = failedCheckOf(state);
    // An open breaker keeps the node from its fresh VM, and does need mending.
    if (check && node.rest?.code === "breaker-open" && !node.repairStop && !node.isHeld) return outlook;
    if (check && !node.idleBecause && !node.isHeld) return { ...outlook, ...repairOf(node, check) };
    if (powerPhase(state) !== "up" || node.idleBecause) return outlook;
    if (node.isHeld)
      return { ...outlook, next: `It stays out while its ${noun} is on hold.`, cure: cureFor("held", name, nodeset) };
    return { ...outlook, next: `Once its jobs have ended it is powered down, and comes back on a fresh ${noun}.` };
  }
  const { reason = "Slurm gives no reason" } = state;
  const outlook = isOurReason(state)
    ? failed(node, codeOf(state), causeIn(reason).text)
    : failed(node, undefined, reason);
  const cure = cureFor("resume-timeout", name, nodeset, noun);
  return hasTimedOut(state) ? { ...outlook, cure: outlook.cure ?? cure } : outlook;
}

function awaitingReplacement(node: NodeCase): Outlook {
  return {
    now: `${node.name} takes no new job, as its VM is to be replaced.`,
    next: "Once its jobs have ended it is powered down, and comes back on a fresh VM.",
    cure: cureFor("replacing", node.name, node.nodeset),
    ...obstacle(node),
  };
}

function stranded(node: NodeCase): Outlook {
  return {
    now: `${node.name} is powered down but marked NOT_RESPONDING or INVALID_REG, so Slurm may give it no job.`,
    next: `Once it has no ${node.noun ?? "VM"}, a sync pass powers it down again, which clears the mark.`,
    cure: `To do that now, run \`scontrol update nodename=${node.name} state=power_down\`.`,
    ...(node.idleBecause && obstacle(node)),
  };
}

function setByPerson(name: string, { state, life }: ReportedNode): Outlook {
  return {
    now: sentence(
      `A person ${isDrained(state) ? `drained ${name}` : `set ${name} DOWN`}: ${life.reason ?? state.reason ?? "no reason"}`,
    ),
    next: "It takes no new job. slurmburst never undoes a person's DOWN or DRAIN.",
    cure: `When it is ready, run \`scontrol update nodename=${name} state=resume\`.`,
  };
}

function up({ name, isHeld, isStatic, noun = "VM" }: NodeCase): Outlook {
  const now = `${name} is up.`;
  if (isHeld) return { now, next: `Its ${noun} is on hold, and outlasts a suspend.`, cure: cureFor("held", name, "") };
  if (isStatic) return { now, next: `It is static, so it keeps its ${noun} while it is idle.` };
  return { now, next: `Its ${noun} is deleted when Slurm suspends the node.` };
}

function failed(node: NodeCase, code: string | undefined, text: string): Outlook {
  const { noun = "VM" } = node;
  return {
    now: sentence(`${node.name} is out of service: ${briefOf(text)}`),
    next:
      code === "held"
        ? `It stays DOWN while its ${noun} is on hold.`
        : `It is powered down, and returns to service by itself once it has no ${noun}.`,
    cure: cureFor(code, node.name, node.nodeset, node.noun),
    ...obstacle(node, text),
  };
}

/** What keeps the whole cluster or nodeset from making VMs. `told` is a cause that the story has already given. */
function obstacle(
  { name, nodeset, rest, idleBecause, noun = "VM" }: NodeCase,
  told = "",
): Partial<Outlook> | undefined {
  if (idleBecause === "paused")
    return { next: `The cluster is paused, so no ${noun} is made or deleted.`, cure: "Run `slurmburst unpause`." };
  if (idleBecause)
    return { next: `In shadow mode, slurmburst makes no ${noun}.`, cure: "To take over, set `mode: active`." };
  if (!rest) return undefined;
  if (isFaultText(rest.text)) return { next: rest.text, cure: FAULT_CURE };
  const { untilMs = NO_END_MS } = rest;
  const until = untilMs === NO_END_MS ? "for now" : `until ${timeText(untilMs)}`;
  const cause = briefOf(told).includes(briefOf(rest.text)) ? "" : `: ${briefOf(rest.text)}`;
  return {
    next: sentence(`Nodeset ${nodeset} makes no ${noun} ${until}${cause}`),
    cure: cureFor(rest.code, name, nodeset, noun),
  };
}

const STEPS = new Set(["wanted", "launched", "refused", "waiting", "rolledBack", "made", "failed", "joined", "gone"]);

function comingUp(node: NodeCase): Outlook {
  const { name, nodeset, events } = node;
  const step = events.findLast(({ kind }) => STEPS.has(kind));
  if (node.noun === "pilot" && step?.kind !== "failed") return awaitingPilot(node, step);
  switch (step?.kind) {
    case "made":
      return {
        now: `${name} has a VM, which is booting.`,
        next: "The node is up once slurmd registers. If that takes longer than ResumeTimeout, Slurm requeues its job.",
      };
    case "launched":
      return {
        now: sentence(`${name} waits for the cloud's answer: ${step.text}`),
        next: "If the cloud refuses, the next zone or fallback is tried.",
      };
    case "failed":
      return failed(node, step.code, step.text);
    case "refused":
    case "rolledBack":
    case "waiting": {
      const cause = /quota/i.test(step.text) ? "quota" : /max_hourly_cost/.test(step.text) ? "cost-cap" : "no-capacity";
      return {
        now: sentence(`${name} has no VM yet: ${step.text}`),
        next: "slurmburst tries again. If no option is left before ResumeTimeout, the node fails and its job is requeued.",
        cure: cureFor(cause, name, nodeset),
        ...obstacle(node),
      };
    }
    default:
      return {
        now: `Slurm is powering ${name} up, and no request for a VM is known yet.`,
        next: "The create function asks for one. If the hook's message was lost, the next sync pass makes up for it.",
        ...obstacle(node),
      };
  }
}

function awaitingPilot(node: NodeCase, step: DatedEvent | undefined): Outlook {
  if (step?.kind === "made") {
    return {
      now: `${node.name} has a pilot, which waits for a slot or is starting slurmd.`,
      next: "If the pool gives it no slot within `max_wait_seconds`, the node fails and its job is requeued.",
    };
  }
  return {
    now: sentence(`${node.name} has no pilot yet${step?.kind === "refused" ? `: ${step.text}` : ""}`),
    next: "The agent submits one. If the schedd does not take it, the node fails and its job is requeued.",
    cure: "If that takes long, run `slurmburst pilot status` on the controller, and read agent.log.",
    ...obstacle(node),
  };
}
