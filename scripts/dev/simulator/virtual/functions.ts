import { routedCapacity } from "../../../../shared/adapters/routed-capacity.ts";
import { pacedBlobs } from "../../../../shared/adapters/storage/write-rate.ts";
import { messageOf } from "../../../../shared/core/machines/failure.ts";
import { FormatError } from "../../../../shared/core/formats/all-formats.ts";
import { decodeAuditEntry } from "../../../../shared/core/formats/audit-event.ts";
import { Cloud } from "../../../../shared/workflows/cloud.ts";
import { type PushedTopic, workflowFor } from "../../../../shared/workflows/deliver.ts";
import { directCompute } from "../../../../emulator/compute/direct.ts";
import { directStateStore } from "../../../../emulator/firestore/direct.ts";
import { directBus } from "../../../../emulator/pubsub/direct.ts";
import type { Pusher } from "../../../../emulator/pubsub/push.ts";
import { directBlobs } from "../../../../emulator/storage/direct.ts";
import { directTpu } from "../../../../emulator/tpu/model.ts";
import { VirtualProcess } from "./process.ts";
import type { VirtualWorld } from "./world.ts";

interface Instance {
  process: VirtualProcess;
  cloud: Cloud;
}

/** The functions' instances. Each serves one request at a time and keeps its caches, and more start as needed. */
export class VirtualFunctions {
  readonly #cluster: VirtualWorld;
  readonly #idle = new Map<string, Instance[]>();
  /** Requests being served. */
  busy = 0;
  /** The ids of the VMs for which `interrupt` has taken an audit event without an error. */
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
        if (id !== undefined) void answer.then((status) => status === 204 && this.interrupted.add(id));
        return answer;
      } catch (error) {
        if (!(error instanceof FormatError)) throw error;
        this.#cluster.note(name, `Dropped a malformed message: ${error.message}`);
        return Promise.resolve(204);
      }
    };
  }

  /** The idle instances are shut down, and their caches go with them. */
  coolDown(): void {
    this.#idle.clear();
  }

  /** Gives the HTTP status. */
  invoke(name: string, workflow: (cloud: Cloud) => Promise<unknown>): Promise<number> {
    // A call that a failed request left running can still crash its instance.
    const idle = this.#idle.get(name)?.filter(({ process }) => process.isAlive) ?? [];
    this.#idle.set(name, idle);
    const instance = idle.pop() ?? this.#start(name);
    const { process, cloud } = instance;
    process.beganAtMs = this.#cluster.timeline.nowMs();
    this.busy++;
    return new Promise((resolve) => {
      const end = (status: number): void => {
        this.busy--;
        process.onCrash = () => {};
        this.#idle.get(name)?.push(instance);
        resolve(status);
      };
      process.onCrash = () => end(500);
      workflow(cloud).then(
        () => process.isAlive && end(204),
        (error: unknown) => {
          process.log.error("The request failed", { error: messageOf(error), isDefect: isDefect(error) });
          if (process.isAlive) end(503);
        },
      );
    });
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
    return { process, cloud };
  }
}

/** An error that no fault explains. */
function isDefect(error: unknown): boolean {
  return error instanceof TypeError || error instanceof RangeError || error instanceof FormatError;
}
