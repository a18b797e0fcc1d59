/** Follows an order of `slurmburst replace` until it is done. It only reads, so ending it changes nothing. */
import { isPersons } from "../../core/controller/reason-memory.ts";
import { isInService } from "../../core/controller/replacing.ts";
import { rolloutOf } from "../../core/fleet/replace/canary.ts";
import { nodesLeft } from "../../core/fleet/replace/orders.ts";
import { freshReport, idleText } from "../../core/fleet/situation.ts";
import type { Replacement } from "../../core/formats/controls.ts";
import { messageOf } from "../../core/machines/failure.ts";
import { expandHostlist } from "../../core/slurm/hostlist.ts";
import { findNode, nodesetNameOf } from "../../core/slurm/names.ts";
import type { Cloud } from "../cloud.ts";

/** While nothing changes, a look costs one read of Firestore and a few of the bucket. */
const POLL_MS = 2000;

export interface Progress {
  state: "running" | "done" | "stopped" | "cancelled";
  text: string;
  /** How many of the nodes are replaced, where that is known. */
  part?: { done: number; total: number };
}

/** Tells `onProgress` of each change, and returns the last state. */
export async function awaitReplacement(
  cloud: Cloud,
  order: Replacement,
  onProgress: (text: string, part: Progress["part"]) => void,
): Promise<Progress> {
  for (let told = ""; ; await cloud.ports.clock.sleep(POLL_MS)) {
    // A rollout can take days, in which a service will be out of reach now and then.
    const progress = await progressOf(cloud, order).catch(
      (error: unknown): Progress => ({ state: "running", text: `Cannot see the progress: ${messageOf(error)}` }),
    );
    if (progress.state !== "running") return progress;
    if (progress.text !== told) onProgress(progress.text, progress.part);
    told = progress.text;
  }
}

async function progressOf(cloud: Cloud, order: Replacement): Promise<Progress> {
  const fleet = await cloud.records.read();
  const situation = await cloud.readSituation();
  const { config, controls, controlsFault } = situation;
  const report = freshReport(situation);
  if (!fleet?.head.isSurveyed || !report || controlsFault)
    return { state: "running", text: controlsFault ?? "Waiting for the controller's report and a sync pass" };
  const names = expandHostlist(order.nodes);
  const left = new Set(nodesLeft(fleet, order));
  const stillOrdered = new Set(controls.replacements?.flatMap(({ nodes }) => expandHostlist(nodes)));
  const rollouts = [...new Set(names.map((name) => nodesetNameOf(config, name) ?? ""))]
    .flatMap((nodeset) => rolloutOf(fleet, nodeset) ?? [])
    .filter(({ ordered = 0 }) => ordered >= order.stamp);
  const isComing = (name: string): boolean => {
    const node = report.nodes.get(name);
    return findNode(config, name)?.isStatic === true && node !== undefined && !isInService(node) && !isPersons(node);
  };
  const open = names.filter((name) => left.has(name) || isComing(name));
  const part = { done: names.length - open.length, total: names.length };
  const count = `${part.done} of ${part.total} replaced`;
  if (open.length === 0) return { state: "done", text: `${count}.` };
  if (left.size > 0 && !open.some((name) => stillOrdered.has(name)))
    return { state: "cancelled", text: `${count}. The order was cancelled.` };
  const stopped = rollouts.find(({ state }) => state === "stopped");
  if (stopped) return { state: "stopped", text: `${count}. The rollout has stopped. ${stopped.text}` };
  const idle = idleText(situation);
  const texts = idle ? [idle] : rollouts.map(({ text }) => text);
  return { state: "running", text: [count, ...texts].join(". "), part };
}
