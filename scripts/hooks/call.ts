import { InputError, messageOf } from "../../shared/core/machines/failure.ts";
import { compressHostlist, expandHostlist } from "../../shared/core/slurm/hostlist.ts";
import { findNode } from "../../shared/core/slurm/names.ts";
import type { Log } from "../../shared/ports/log.ts";
import type { HookCall } from "../../shared/workflows/hook.ts";
import type { ControllerSettings } from "../controller/settings.ts";
import type { ResumeFile } from "./capture.ts";
import { parseResumeFile } from "./resume-file.ts";

export interface Invocation {
  kind: HookCall["kind"];
  hostlist: string;
  resumeFile?: ResumeFile;
  /** The job that Slurm reboots the nodes for. */
  rebootJobId?: number;
}

/** What Slurm asked for, narrowed to the configured nodes, and the other nodes as a hostlist. */
export function callOf(
  invocation: Invocation,
  names: ControllerSettings["names"],
  log: Log,
): { call: HookCall; foreign: string } {
  const { kind, hostlist, rebootJobId } = invocation;
  const asked = expandHostlist(hostlist);
  if (asked.length === 0) throw new InputError("The hostlist is empty. Name the nodes, as in lab-cpu-[0-3].");

  const { configured, foreign } = sortOut(asked, names);
  const nodes = [...configured];
  const jobs = (rebootJobId === undefined ? jobsOf(invocation.resumeFile, log) : [{ id: rebootJobId, nodes }])
    .map((job) => ({
      id: job.id,
      nodes: [...sortOut(job.nodes, names).configured].filter((name) => configured.has(name)),
    }))
    .filter((job) => job.nodes.length > 0);
  return {
    call: { kind, nodes, jobs, isReboot: rebootJobId !== undefined },
    foreign: compressHostlist(foreign),
  };
}

function sortOut(list: string[], names: ControllerSettings["names"]): Record<"configured" | "foreign", Set<string>> {
  const [configured, foreign] = [new Set<string>(), new Set<string>()];
  for (const name of list) {
    const node = findNode(names, name);
    if (node) configured.add(node.name);
    else foreign.add(name);
  }
  return { configured, foreign };
}

/** A bad SLURM_RESUME_FILE only loses the job ids. It never stops the hook, since the nodes are needed all the same. */
function jobsOf(file: ResumeFile | undefined, log: Log): HookCall["jobs"] {
  if (!file) return [];
  try {
    if ("error" in file) throw file.error;
    return parseResumeFile(file.text);
  } catch (error) {
    log.warn("SLURM_RESUME_FILE is unusable; resuming without job facts", { error: messageOf(error) });
    return [];
  }
}
