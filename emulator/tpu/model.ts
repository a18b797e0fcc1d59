import type { TpuApi, TpuCall, TpuReply } from "../../shared/adapters/tpu/api.ts";
import type { Vm, VmChange } from "../compute/vm.ts";
import { ACT_AS } from "../iam/bindings.ts";
import { BAD_CREDENTIALS, type Iam } from "../iam/model.ts";
import type { Timeline } from "../timeline.ts";
import { answer, type Operation } from "./calls.ts";
import type { Spec } from "./catalog.ts";
import { TpuFaults } from "./faults.ts";
import { type Tpu, TpuFleet, type TpuTimings } from "./fleet.ts";
import { type Queued, TpuQueue } from "./queue.ts";
import { TpuRefusal } from "./refusal.ts";
import { ROUTES, resourceOf } from "./routes.ts";

/** No measurement of the service is published. A create is said to take minutes. */
const CLOUD_TIMINGS: TpuTimings = { createMs: 120_000, startMs: 60_000, stopMs: 45_000, stepMs: 3000 };
export const QUICK_TPU_TIMINGS: TpuTimings = { createMs: 800, startMs: 500, stopMs: 500, stepMs: 200 };

export interface LoggedTpuCall {
  at: number;
  /** As in the discovery document: `tpu.projects.locations.nodes.create`. */
  method: string;
  url: string;
  body?: unknown;
}

/** One project's Cloud TPU API. Time comes only from the timeline. */
export class TpuModel {
  readonly faults: TpuFaults;
  readonly timings: TpuTimings;
  /** Once set, a call needs its permission. */
  iam: Iam | undefined;
  readonly #timeline: Timeline;
  readonly #project: string;
  readonly #fleet: TpuFleet;
  readonly #queue: TpuQueue;
  readonly #operations = new Map<string, Operation>();
  readonly #log: LoggedTpuCall[] = [];

  constructor(timeline: Timeline, { project, timings }: { project: string; timings?: Partial<TpuTimings> }) {
    this.#timeline = timeline;
    this.#project = project;
    this.timings = { ...CLOUD_TIMINGS, ...timings };
    this.#fleet = new TpuFleet(timeline, this.timings);
    const isShort = (path: string, spec: Spec): boolean => this.faults.shortageOf(path, spec) !== undefined;
    this.#queue = new TpuQueue(timeline, this.timings, this.#fleet, isShort);
    this.faults = new TpuFaults(this.#fleet, this.#queue);
  }

  /** `token` names the caller. */
  call(call: TpuCall, token: string, version = "v2"): TpuReply {
    const { id, permission, body, tail } = ROUTES[call.method];
    const path = resourceOf(call);
    const url = `/${version}/${path}${/:\w+$/.exec(tail)?.[0] ?? ""}`;
    const at = this.#timeline.nowMs();
    this.#log.push({ at, method: `tpu.projects.locations.${id}`, url, body: body && call.request[body] });
    try {
      const project = `projects/${this.#project}`;
      if (!path.startsWith(`${project}/locations/`))
        throw new TpuRefusal("PERMISSION_DENIED", `No access to '${path}'`);
      this.#demand(token, `tpu.${permission}`, project);
      for (const { method = call.method, name, message } of this.faults.refusals)
        if (method === call.method) throw new TpuRefusal(name, message);
      const checkAccount = (spec: Spec): void => this.#demand(token, ACT_AS, spec.serviceAccount?.email ?? "default");
      const parts = { fleet: this.#fleet, queue: this.#queue, operations: this.#operations, faults: this.faults };
      return { body: answer({ ...parts, timeline: this.#timeline, timings: this.timings, checkAccount }, call) };
    } catch (error) {
      if (!(error instanceof TpuRefusal)) throw error;
      return { error: error.status };
    }
  }

  /** Every call so far, refused ones too. */
  calls(): LoggedTpuCall[] {
    return [...this.#log];
  }

  tpus(): Tpu[] {
    return [...this.#fleet.byPath.values()];
  }

  queuedResources(): Queued[] {
    return [...this.#queue.byPath.values()];
  }

  /** The VMs of the TPUs; with `name`, those of that Slurm node. */
  workers(name?: string): Vm[] {
    return this.tpus().flatMap(({ workers }) => workers.filter((vm) => name === undefined || vm.name === name));
  }

  /** Calls the listener at the moment of each change of a worker. */
  onVmChange(listener: (change: VmChange) => void): void {
    this.#fleet.listeners.add(listener);
  }

  #demand(token: string, permission: string, resource: string): void {
    if (!this.iam) return;
    const holder = this.iam.holderOf(token);
    if (holder === undefined) throw new TpuRefusal("UNAUTHENTICATED", BAD_CREDENTIALS);
    if (this.iam.lacking(holder, [permission], resource))
      throw new TpuRefusal("PERMISSION_DENIED", `Permission '${permission}' denied on '${resource}'`);
  }
}

/** The API straight over the model, with no client and no wire. As on the wire, the model gets a copy. */
export function directTpu(model: TpuModel, token = "operator"): TpuApi {
  return { call: async (call) => model.call(JSON.parse(JSON.stringify(call)) as TpuCall, token) };
}
