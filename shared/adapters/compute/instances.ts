import { LABELS } from "../../core/deployment/resources.ts";
import { ProviderError } from "../../core/machines/failure.ts";
import type { Machine, MachineRef, MachineState, Place } from "../../core/machines/machine.ts";
import { PLACEMENT_INFIX } from "../../core/machines/placement.ts";
import type { Listing, Reading, Removal } from "../../ports/capacity.ts";
import { COMPUTE_ROLE, ownerLabels } from "../labels.ts";
import type { ComputeCall } from "./transport/api.ts";
import { type Outcome, unwrap } from "./transport/caller.ts";
import type { Context } from "./context.ts";
import { operationFailure, unanswered } from "./transport/errors.ts";
import { filterOf, type Term } from "./transport/filter.ts";
import { FIELDS_WITH_HOST, hostOf } from "./hosts.ts";
import { isSpot } from "./launch/properties.ts";
import {
  aggregatedPageSchema,
  consoleSchema,
  INSTANCE_FIELDS,
  INSTANCE_ID,
  type Instance,
  instancePageSchema,
  instanceSchema,
  nameIn,
  type Operation,
  operationSchema,
} from "./transport/replies.ts";
import { endIn } from "./flex/flex.ts";

/** Enough for the last steps of a boot, of the megabyte that Compute keeps. */
const CONSOLE_TAIL_BYTES = 16_384;

const STATES = new Map<string, MachineState>([
  ["PENDING", "starting"],
  ["PROVISIONING", "starting"],
  ["STAGING", "starting"],
  ["RUNNING", "running"],
  ["REPAIRING", "repairing"],
  ["PENDING_STOP", "stopping"],
  ["STOPPING", "stopping"],
  ["SUSPENDING", "stopping"],
  ["DEPROVISIONING", "stopping"],
  ["TERMINATED", "stopped"],
  ["STOPPED", "stopped"],
  ["SUSPENDED", "stopped"],
]);

const INCOMPLETE_WARNINGS = new Set<string | undefined>(["UNREACHABLE", "PARTIAL_SUCCESS"]);

/** This cluster's machines in every zone; with `launchId`, only those that the launch made. */
export async function listEverywhere(
  { caller, cluster }: Context,
  launchId?: string,
  withHosts = false,
): Promise<Listing> {
  const fields = withHosts ? FIELDS_WITH_HOST : INSTANCE_FIELDS;
  const params = {
    filter: ownerFilter(cluster, launchId),
    returnPartialSuccess: "true",
    fields: `items/*/instances(${fields}),items/*/warning/code,unreachables,warning/code,nextPageToken`,
  };
  const machines = new Map<string, Machine>();
  const unreachable = new Set<string>();
  let isIncomplete = false;
  for await (const page of caller.pages({ method: "instances.aggregatedList", params }, aggregatedPageSchema)) {
    for (const [scope, item] of Object.entries(page.items ?? {})) {
      addOurs(machines, item.instances, cluster, launchId, withHosts);
      if (INCOMPLETE_WARNINGS.has(item.warning?.code)) unreachable.add(nameIn(scope));
    }
    for (const scope of page.unreachables ?? []) unreachable.add(nameIn(scope));
    isIncomplete ||= INCOMPLETE_WARNINGS.has(page.warning?.code);
  }
  if (isIncomplete && unreachable.size === 0) {
    throw new ProviderError(unanswered("read", "PARTIAL_SUCCESS", "The listing lacks zones, and does not say which"));
  }
  return {
    machines: [...machines.values()],
    unreachableZones: [...unreachable].sort(),
  };
}

export async function listInZone({ caller, cluster }: Context, zone: string, launchId: string): Promise<Machine[]> {
  const params = { zone, filter: ownerFilter(cluster, launchId), fields: `items(${INSTANCE_FIELDS}),nextPageToken` };
  const machines = new Map<string, Machine>();
  for await (const page of caller.pages({ method: "instances.list", params }, instancePageSchema)) {
    addOurs(machines, page.items, cluster, launchId);
  }
  return [...machines.values()];
}

export async function listNamed({ caller }: Context, names: string[]): Promise<Place[]> {
  const params = {
    filter: filterOf(
      names.map((name): Term => ["name", "=", name]),
      "OR",
    ),
    returnPartialSuccess: "true",
    fields: `items/*/instances(${INSTANCE_FIELDS}),nextPageToken`,
  };
  const places: Place[] = [];
  for await (const page of caller.pages({ method: "instances.aggregatedList", params }, aggregatedPageSchema)) {
    for (const { instances = [] } of Object.values(page.items ?? {}))
      for (const { name, zone } of instances) places.push({ name, zone: nameIn(zone) });
  }
  return places;
}

export async function readPlaces({ caller, cluster }: Context, places: Place[]): Promise<Reading[]> {
  const calls = places.map(
    ({ name, zone }): ComputeCall => ({
      method: "instances.get",
      params: { zone, instance: name, fields: INSTANCE_FIELDS },
    }),
  );
  return (await caller.readAll(calls, instanceSchema)).map((outcome): Reading => {
    if (outcome.failure?.kind === "gone") return { kind: "absent" };
    if (outcome.failure !== undefined) return { kind: "unreadable", failure: outcome.failure };
    if (!isOurs(outcome.value, cluster)) return { kind: "foreign" };
    return { kind: "present", machine: machineOf(outcome.value) };
  });
}

export async function removeMachines({ caller }: Context, machines: MachineRef[]): Promise<Removal[]> {
  // Compute takes a name in the same place as an id, and a name may by now be a newer machine's.
  const calls = machines
    .filter(({ id }) => INSTANCE_ID.test(id))
    .map(({ id, zone }): ComputeCall => ({ method: "instances.delete", params: { zone, instance: id } }));
  const outcomes = (await caller.sendAll(calls, operationSchema, "write")).values();
  return machines.map(({ id, name }) => {
    const outcome = INSTANCE_ID.test(id) ? outcomes.next().value : undefined;
    if (outcome !== undefined) return removalOf(outcome);
    const message = `${JSON.stringify(id)} is not an instance id, so ${name} was not deleted`;
    return { kind: "refused", failure: { kind: "invalid", code: "NOT_AN_ID", message } };
  });
}

export async function readConsoleTail({ caller }: Context, { zone, id }: MachineRef): Promise<string> {
  const params = { zone, instance: id, start: String(-CONSOLE_TAIL_BYTES) };
  return unwrap(await caller.read({ method: "instances.getSerialPortOutput", params }, consoleSchema)).contents;
}

function removalOf(outcome: Outcome<Operation>): Removal {
  const failure = outcome.failure === undefined ? operationFailure([outcome.value]) : outcome.failure;
  if (failure === undefined) return { kind: "accepted" };
  return failure.kind === "gone" ? { kind: "absent" } : { kind: "refused", failure };
}

function ownerFilter(cluster: string, launchId?: string): string {
  const labels = { ...ownerLabels(cluster), ...(launchId !== undefined && { [LABELS.launch]: launchId }) };
  return filterOf(Object.entries(labels).map(([key, value]): Term => [`labels.${key}`, "=", value]));
}

/**
 * Adds this cluster's instances to `machines`. Their labels are checked again, since a listed VM may be deleted and a
 * filter that Compute ignored must not cause that. The map drops a VM that two pages repeat.
 */
function addOurs(
  machines: Map<string, Machine>,
  instances: Instance[] | undefined,
  cluster: string,
  launchId?: string,
  withHosts = false,
): void {
  for (const instance of instances ?? []) {
    const isWanted = launchId === undefined || instance.labels?.[LABELS.launch] === launchId;
    if (!isWanted || !isOurs(instance, cluster)) continue;
    const machine = machineOf(instance);
    if (withHosts) machine.host = hostOf(instance.resourceStatus, instance.reservationAffinity);
    machines.set(instance.id, machine);
  }
}

export function isOurs({ labels }: Pick<Instance, "labels">, cluster: string): boolean {
  return labels?.[LABELS.cluster] === cluster && labels[LABELS.role] === COMPUTE_ROLE;
}

/**
 * `nameIn` with a cache of one entry, to save memory. A substring keeps its whole source string alive in V8, and
 * neighbours in a listing mostly have the same link, so they can share one.
 */
function namer(): (link: string) => string {
  let last = { link: "", name: "" };
  return (link) => {
    if (link !== last.link) last = { link, name: nameIn(link) };
    return last.name;
  };
}
const [zoneIn, typeIn, launchIn] = [namer(), namer(), namer()];

function machineOf(instance: Instance): Machine {
  const machine: Machine = {
    id: instance.id,
    name: instance.name,
    zone: zoneIn(instance.zone),
    machineType: typeIn(instance.machineType),
    spot: isSpot(instance.scheduling),
    // An unknown status counts as `repairing`, the one state in which a VM is neither used nor deleted, but waited for.
    state: STATES.get(instance.status) ?? "repairing",
    createdAtMs: Date.parse(instance.creationTimestamp),
  };
  const address = instance.networkInterfaces?.[0]?.networkIP;
  const generation = instance.labels?.[LABELS.generation] ?? "";
  const launch = instance.labels?.[LABELS.launch];
  if (address) machine.address = address;
  if (/^\d+$/.test(generation) && Number.isSafeInteger(Number(generation))) machine.generation = Number(generation);
  if (launch) machine.launch = launchIn(launch);
  const settings = instance.labels?.[LABELS.settings];
  if (settings) machine.settings = settings;
  const job = Number(instance.labels?.[LABELS.job]);
  if (job > 0) machine.job = job;
  const dataDisks = instance.disks?.filter(({ type }, at) => at > 0 && type !== "SCRATCH").length;
  if (dataDisks) machine.dataDisks = dataDisks;
  const endsAtMs = endIn(instance.resourceStatus);
  if (endsAtMs !== undefined) machine.endsAtMs = endsAtMs;
  const placement = instance.resourcePolicies?.map(nameIn).find((name) => name.includes(PLACEMENT_INFIX));
  if (placement) machine.placement = placement;
  return machine;
}
