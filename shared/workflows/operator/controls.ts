/** Changes the controls object in the bucket, for `pause`, `unpause`, `hold`, `release` and `replace`. */
import { withPilots } from "../../core/config/sides.ts";
import type { Config } from "../../core/config/types.ts";
import { forgottenIn } from "../../core/controller/report.ts";
import {
  CONTROLS,
  type Controls,
  NO_CONTROLS,
  releasesOf,
  unreadableControlsText,
} from "../../core/formats/controls.ts";
import { OBJECTS } from "../../core/deployment/resources.ts";
import { InputError, messageOf } from "../../core/machines/failure.ts";
import { compressHostlist, expandHostlist } from "../../core/slurm/hostlist.ts";
import { isOurName } from "../../core/slurm/names.ts";
import type { Blob, Blobs } from "../../ports/blobs.ts";
import type { Clock } from "../../ports/clock.ts";
import { lastReport } from "../agent/change/recall.ts";

export interface ControlPorts {
  blobs: Blobs;
  clock: Clock;
}

/** Each lost race means that another operator's change went through. */
const MAX_ROUNDS = 20;
/** The bucket takes about one write a second to one object. */
const RACE_BACKOFF_MS = 1000;

export async function readControls(blobs: Blobs): Promise<Controls> {
  return controlsIn(await blobs.read(OBJECTS.controls));
}

function controlsIn(blob: Blob | undefined): Controls {
  try {
    return blob ? CONTROLS.decode(blob.text) : NO_CONTROLS;
  } catch (error) {
    throw new Error(unreadableControlsText(messageOf(error)), { cause: error });
  }
}

/** Returns the controls as they were before. `change` runs again if another operator wrote meanwhile. */
export async function changeControls(
  { blobs, clock }: ControlPorts,
  change: (controls: Controls) => Partial<Controls>,
): Promise<Controls> {
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const blob = await blobs.read(OBJECTS.controls);
    const before = controlsIn(blob);
    const text = CONTROLS.encode({ ...before, ...change(before) });
    if (text === CONTROLS.encode(before)) return before;
    if (await blobs.write(OBJECTS.controls, text, blob?.version ?? null)) return before;
    await clock.sleep(clock.random() * RACE_BACKOFF_MS);
  }
  throw new Error(`${OBJECTS.controls} changed during ${MAX_ROUNDS} writes in a row. Try again.`);
}

/** Returns whether that was a change. */
export async function setPaused(ports: ControlPorts, isPaused: boolean): Promise<boolean> {
  return (await changeControls(ports, () => ({ isPaused }))).isPaused !== isPaused;
}

/** Returns the nodes that were named. One that has left the configuration can be held, as its VM may remain. */
export async function holdNodes(ports: ControlPorts, config: Config, hostlist: string): Promise<string[]> {
  const names = namesIn(hostlist);
  refuseForeignNames(config, names);
  await changeControls(ports, (controls) => {
    const held = compressHostlist(new Set([...expandHostlist(controls.held), ...names]));
    // Throws if the holds add up to more than a hostlist takes, which the functions could not read back.
    expandHostlist(held);
    return { held };
  });
  return names;
}

export type Release = { nodeset: string } | { released: string[]; notHeld: string[] };

/** A nodeset's name closes its breaker and leaves its holds. A hostlist ends holds. */
export async function release(ports: ControlPorts, config: Config, target: string): Promise<Release> {
  const nodesets = Object.keys(withPilots(config).nodeset);
  if (nodesets.includes(target)) {
    await changeControls(ports, (controls) => ({
      releases: { ...controls.releases, [target]: releasesOf(controls, target) + 1 },
    }));
    return { nodeset: target };
  }
  const names = namesIn(target);
  const before = await changeControls(ports, (controls) => {
    const held = new Set(expandHostlist(controls.held));
    // A hold can always be ended, whatever the configuration has since made of the name.
    const others = names.filter((name) => !held.delete(name));
    refuseForeignNames(config, others, `, or one of the nodesets: ${nodesets.join(", ")}`);
    return { held: compressHostlist(held) };
  });
  const held = new Set(expandHostlist(before.held));
  return { released: names.filter((name) => held.has(name)), notHeld: names.filter((name) => !held.has(name)) };
}

/** Lets the VMs go that are kept since Slurm lost its state. Returns their nodes, which is none if there was no loss. */
export async function releaseLostState(ports: ControlPorts): Promise<string[]> {
  const report = await lastReport(ports.blobs);
  const names = report ? [...forgottenIn(report).keys()] : [];
  if (names.length > 0) await changeControls(ports, () => ({ lostStateReleasedAt: report?.stamp }));
  return names;
}

/** Holds are matched against VMs' names, which have no domain. */
export function namesIn(hostlist: string): string[] {
  const names = [...new Set(expandHostlist(hostlist).map((name) => name.replace(/(?<=.)\..*/, "")))];
  if (names.length === 0) throw new InputError("No node was named. Give a hostlist, as sinfo prints them.");
  return names;
}

function refuseForeignNames(config: Config, names: string[], otherCure = ""): void {
  const foreign = names.filter((name) => !isOurName(config, name) || !/^[a-z0-9-]+$/.test(name));
  if (foreign.length === 0) return;
  const cluster = config.slurm_cluster_name;
  throw new InputError(
    `${compressHostlist(foreign)} cannot be a node that cluster ${cluster} powers. ` +
      `Give names like ${cluster}-<nodeset>-<index>, outside the dynamic nodesets${otherCure}.`,
  );
}
