import { routedCapacity } from "../../../../shared/adapters/routed-capacity.ts";
import { pacedBlobs } from "../../../../shared/adapters/storage/write-rate.ts";
import { FUNCTIONS } from "../../../../shared/core/deployment/resources.ts";
import { messageOf } from "../../../../shared/core/machines/failure.ts";
import { FormatError } from "../../../../shared/core/formats/all-formats.ts";
import { decodeAuditEntry } from "../../../../shared/core/formats/audit-event.ts";
import { Cloud } from "../../../../shared/workflows/cloud.ts";
import { type PushedTopic, workflowFor } from "../../../../shared/workflows/deliver.ts";
import { directCompute } from "../../../../emulator/compute/direct.ts";
import { directStateStore } from "../../../../emulator/firestore/direct.ts";
import { FunctionInstances, type Seat } from "../../../../emulator/function-instances.ts";
import { directBus } from "../../../../emulator/pubsub/direct.ts";
import type { Pusher } from "../../../../emulator/pubsub/push.ts";
import { directBlobs } from "../../../../emulator/storage/direct.ts";
import { directTpu } from "../../../../emulator/tpu/model.ts";
import { VirtualProcess } from "./process.ts";
import type { VirtualWorld } from "./world.ts";

interface Instance {
  process: VirtualProcess;
  cloud: Cloud;
  /** What answers each of its open requests. */
  requests: Set<(status: number) => void>;
}

type Workflow = (cloud: Cloud) => Promise<unknown>;

/** The functions' instances. Each keeps its caches, and serves as many requests at once as a deployed one. */
export class VirtualFunctions {
  readonly #cluster: VirtualWorld;
  readonly #instances = new Map(FUNCTIONS.map(({ name }) => [name, new FunctionInstances(() => this.#start(name))]));
  /** Requests being served. */
  busy = 0;
  /** The ids of the VMs for which `interrupt` has taken an audit event without an error, and not in a pause. */
  readonly interrupted = new Set<string>();

  constructor(cluster: VirtualWorld) {
    this.#cluster = cluster;
  }

  pusherFor(name: string): Pusher {
    return ({ message }) => {
      try {
        const body = Buffer.from(message.data, "base64").toString();
        const answer = this.invoke(name, workflowFor(name as PushedTopic, body));
        const id = name === "interrupt" ? decodeAuditEntry(body)?.machine.id : undefined;
        const isActive = (): boolean => !this.#cluster.controls.isPaused;
        if (id !== undefined && isActive())
          void answer.then((status) => status === 204 && isActive() && this.interrupted.add(id));
        return answer;
      } catch (error) {
        if (!(error instanceof FormatError)) throw error;
        this.#cluster.note(name, `Dropped a malformed message: ${error.message}`);
        return Promise.resolve(204);
      }
    };
  }

  /** The instances are shut down once they have answered their requests, and their caches go with them. */
  coolDown(): void {
    for (const instances of this.#instances.values()) instances.dropAll();
  }

  /** From now on a request gets an instance of its own, as far as their limit allows. */
  spreadRequests(): void {
    for (const instances of this.#instances.values()) instances.isSpreading = true;
  }

  /** Gives the HTTP status. A caller that is no function, such as `operator`, is a new process each time. */
  invoke(name: string, workflow: Workflow): Promise<number> {
    const instances = this.#instances.get(name) ?? new FunctionInstances(() => this.#start(name));
    return new Promise((resolve) => instances.admit((seat) => this.#serve(seat, workflow, resolve)));
  }

  #serve({ instance, leave }: Seat<Instance>, workflow: Workflow, resolve: (status: number) => void): void {
    const { process, cloud, requests } = instance;
    const answer = (status: number): void => {
      if (!requests.delete(answer)) return;
      this.busy--;
      leave();
      resolve(status);
    };
    requests.add(answer);
    this.busy++;
    process
      .serve(() => workflow(cloud))
      .then(
        () => answer(204),
        (error: unknown) => {
          process.log.error("The request failed", { error: messageOf(error), isDefect: isDefect(error) });
          answer(503);
        },
      );
  }

  #start(name: string): Instance {
    const { around, compute, firestore, pubsub, storage, project, name: cluster, bucketPath } = this.#cluster;
    const process = new VirtualProcess(name, around);
    const { clock, log } = process;
    const source = process.connect("config", { load: () => Promise.resolve(this.#cluster.loaded) });
    let { config } = this.#cluster.loaded;
    const apis = {
      compute: process.connect("compute", directCompute(compute, name)),
      tpu: process.connect("tpu", directTpu(this.#cluster.tpu, name)),
    };
    const cloud: Cloud = new Cloud({
      store: process.connect("store", directStateStore(firestore, name)),
      blobs: pacedBlobs(process.connect("blobs", directBlobs(storage, bucketPath, name)), clock),
      bus: process.connect("bus", directBus(pubsub, project, cluster, name)),
      capacity: routedCapacity(apis, { project, cluster, config: () => cloud.configs?.inForce ?? config }, clock),
      clock,
      log,
      loadConfig: async () => {
        const loaded = await source.load();
        config = loaded.config;
        return loaded;
      },
    });
    const instance: Instance = { process, cloud, requests: new Set() };
    process.onCrash = () => {
      this.#instances.get(name)?.drop(instance);
      for (const answer of instance.requests) answer(500);
    };
    return instance;
  }
}

/** An error that no fault explains. */
function isDefect(error: unknown): boolean {
  return error instanceof TypeError || error instanceof RangeError || error instanceof FormatError;
}
