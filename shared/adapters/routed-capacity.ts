import type { Config } from "../core/config/types.ts";
import type { Launch, Place } from "../core/machine.ts";
import { findNode } from "../core/names.ts";
import type { Capacity, Reading, Sight } from "../ports/capacity.ts";
import type { Clock } from "../ports/clock.ts";
import type { ComputeApi } from "./compute/api.ts";
import { computeCapacity } from "./compute/capacity.ts";
import type { TpuApi } from "./tpu/api.ts";
import { tpuCapacity } from "./tpu/capacity.ts";
import { isTpuHandle } from "./tpu/launch.ts";
import { isTpuRecipe } from "./tpu/request.ts";
import { sliceNameIn } from "./tpu/slice.ts";

export interface Owner {
  project: string;
  cluster: string;
  bucketPath?: string;
  /** The configuration that was last loaded. */
  config(): Config;
}

/**
 * A cluster's VMs and TPUs behind one port. What exists already is routed by its own recipe, handle or id, and not by
 * its nodeset, which may have changed or gone since.
 */
export function routedCapacity(apis: { compute: ComputeApi; tpu: TpuApi }, owner: Owner, clock: Clock): Capacity {
  const compute = computeCapacity(apis.compute, owner, clock);
  const tpu = tpuCapacity(apis.tpu, { ...owner, clock });
  const byRecipe = ({ recipe }: Launch): Capacity => (isTpuRecipe(recipe) ? tpu : compute);
  const byHandle = (handle: string): Capacity => (isTpuHandle(handle) ? tpu : compute);
  const byId = (id: string): Capacity => (sliceNameIn(id) === undefined ? compute : tpu);
  /** The names that the last listing showed on the other kind of machine than their nodeset's. */
  let changed = new Set<string>();
  const configured = (name: string): Capacity | undefined => {
    const nodeset = findNode(owner.config(), name)?.nodeset;
    return nodeset && (nodeset.tpu ? tpu : compute);
  };
  const isChanged = ({ name, id }: { name: string; id: string }): boolean => configured(name) !== byId(id);

  async function read(places: Place[], sight?: Sight): Promise<Reading[]> {
    const doubted = new Set([...changed, ...(sight?.recorded ?? []).filter(isChanged).map(({ name }) => name)]);
    const ask = async (provider: Capacity): Promise<Map<Place, Reading | undefined>> => {
      const own = places.filter(({ name }) => doubted.has(name) || (configured(name) ?? provider) === provider);
      const readings = await provider.read(own, sight);
      return new Map(own.map((place, at) => [place, readings[at]]));
    };
    const answers = await Promise.all([ask(compute), ask(tpu)]);
    return places.map((place) => {
      const readings = answers.flatMap((answer) => answer.get(place) ?? []);
      const ofKind = (wanted: Reading["kind"]): Reading | undefined => readings.find(({ kind }) => kind === wanted);
      // A VM and a TPU's worker can have one name in one zone, and neither may pass for the other's absence.
      const [machine, ...others] = readings.flatMap((each) => (each.kind === "present" ? each.machine : []));
      const present: Reading | undefined = machine && {
        kind: "present",
        machine,
        ...(others.length > 0 && { others }),
      };
      return ofKind("unreadable") ?? present ?? ofKind("foreign") ?? { kind: "absent" };
    });
  }

  return {
    ...compute,
    describe: (nodeset, config) => (nodeset.tpu ? tpu : compute).describe(nodeset, config),
    create: (launch) => byRecipe(launch).create(launch),
    locate: (launch) => byRecipe(launch).locate(launch),
    follow: (running, launch) => byHandle(running.handle).follow(running, launch),
    cancel: (running) => byHandle(running.handle).cancel(running),
    async list(sight) {
      const [vms, slices] = await Promise.all([compute.list(sight), tpu.list(sight)]);
      const machines = [...vms.machines, ...slices.machines];
      changed = new Set(machines.filter(isChanged).map(({ name }) => name));
      const unreachableZones = [...new Set([...vms.unreachableZones, ...slices.unreachableZones])];
      return { ...vms, machines, unreachableZones };
    },
    read,
    async remove(machines, sight) {
      const of = (provider: Capacity): typeof machines => machines.filter(({ id }) => byId(id) === provider);
      const [vms, slices] = await Promise.all([compute.remove(of(compute), sight), tpu.remove(of(tpu), sight)]);
      const [vmRemovals, sliceRemovals] = [vms.values(), slices.values()];
      return machines.flatMap(({ id }) => (byId(id) === tpu ? sliceRemovals : vmRemovals).next().value ?? []);
    },
    readConsole: (machine) => byId(machine.id).readConsole(machine),
  };
}
