import type { Config, Nodeset } from "../core/config/types.ts";
import { kindOfNodeset } from "../core/machines/kind.ts";
import type { Launch, Place } from "../core/machines/machine.ts";
import { findNode } from "../core/slurm/names.ts";
import type { Capacity, CloudFeatures, Provider, Reading, Sight } from "../ports/capacity.ts";
import type { Clock } from "../ports/clock.ts";
import type { ComputeApi } from "./compute/transport/api.ts";
import { computeCapacity } from "./compute/capacity.ts";
import { invalid } from "./outcome.ts";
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
 * A cluster's VMs and TPUs behind one port. A launch or machine that exists already is routed by its own recipe, handle
 * or id, and not by its nodeset, which may have changed or gone since.
 */
export function routedCapacity(
  apis: { compute: ComputeApi; tpu: TpuApi },
  owner: Owner,
  clock: Clock,
): Capacity & CloudFeatures {
  const compute = computeCapacity(apis.compute, owner, clock);
  const tpu = tpuCapacity(apis.tpu, { ...owner, clock });
  const byRecipe = ({ recipe }: Launch): Provider => (isTpuRecipe(recipe) ? tpu : compute);
  const byHandle = (handle: string): typeof tpu => (isTpuHandle(handle) ? tpu : compute);
  const byId = (id: string): Provider => (sliceNameIn(id) === undefined ? compute : tpu);
  const byNodeset = (nodeset: Nodeset): Provider => (kindOfNodeset(nodeset) === "tpu" ? tpu : compute);
  /**
   * Names that the last listing showed as a VM in a nodeset of TPUs, or the reverse. Both providers are asked for them.
   */
  let changed = new Set<string>();
  const configured = (name: string): Provider | undefined => {
    const nodeset = findNode(owner.config(), name)?.nodeset;
    return nodeset && byNodeset(nodeset);
  };
  const isChanged = ({ name, id }: { name: string; id: string }): boolean => configured(name) !== byId(id);

  async function read(places: Place[], sight?: Sight): Promise<Reading[]> {
    const doubted = new Set([...changed, ...(sight?.recorded ?? []).filter(isChanged).map(({ name }) => name)]);
    const ask = async (provider: Provider): Promise<Map<Place, Reading | undefined>> => {
      const own = places.filter(({ name }) => doubted.has(name) || (configured(name) ?? provider) === provider);
      const readings = await provider.read(own, sight);
      return new Map(own.map((place, at) => [place, readings[at]]));
    };
    const answers = await Promise.all([ask(compute), ask(tpu)]);
    return places.map((place) => {
      const readings = answers.flatMap((answer) => answer.get(place) ?? []);
      const ofKind = (wanted: Reading["kind"]): Reading | undefined => readings.find(({ kind }) => kind === wanted);
      // A VM and a TPU's worker can have the same name in one zone, so the name is absent only if both providers say
      // so.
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
    // Placement policies, managed groups, host maintenance, job labels, and listings of operations or by name are Compute's alone.
    ...compute,
    describe: (nodeset, config, slurmVersion) => byNodeset(nodeset).describe(nodeset, config, slurmVersion),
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
      const of = (provider: Provider): typeof machines => machines.filter(({ id }) => byId(id) === provider);
      const [vms, slices] = await Promise.all([compute.remove(of(compute), sight), tpu.remove(of(tpu), sight)]);
      const [vmRemovals, sliceRemovals] = [vms.values(), slices.values()];
      return machines.flatMap(({ id }) => (byId(id) === tpu ? sliceRemovals : vmRemovals).next().value ?? []);
    },
    readConsole(machine) {
      if (byId(machine.id) === compute) return compute.readConsole(machine);
      const message = "A TPU has no serial console";
      return Promise.reject(invalid("NO_CONSOLE", message));
    },
  };
}
