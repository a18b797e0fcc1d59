import { once } from "node:events";
import type { Child } from "../../../../emulator/local/children.ts";
import { httpPusher } from "../../../../emulator/pubsub/http-pusher.ts";
import type { Pusher } from "../../../../emulator/pubsub/push.ts";

export interface Instance {
  child: Child;
  url: string;
  startedAtMs: number;
}

/** One process for each function, started by its first request, as in the cloud. */
export class Instances {
  readonly #spawn: (name: string) => Child;
  readonly #running = new Map<string, Promise<Instance>>();
  /** The functions that have had a message since `takeCalled`. */
  readonly #called = new Set<string>();

  constructor(spawn: (name: string) => Child) {
    this.#spawn = spawn;
  }

  get(name: string): Promise<Instance> {
    const instance = this.#running.get(name) ?? this.#start(name);
    this.#running.set(name, instance);
    return instance;
  }

  pusherFor(name: string): Pusher {
    return async (envelope, signal) => {
      this.#called.add(name);
      return httpPusher((await this.get(name)).url)(envelope, signal);
    };
  }

  /** Whether the function has had a message since this was last asked. */
  takeCalled(name: string): boolean {
    return this.#called.delete(name);
  }

  async stop(names = [...this.#running.keys()]): Promise<void> {
    for (const name of names) {
      const instance = await this.#running.get(name)?.catch(() => undefined);
      this.#running.delete(name);
      await instance?.child.kill();
    }
  }

  async #start(name: string): Promise<Instance> {
    const startedAtMs = Date.now();
    const child = this.#spawn(name);
    const [ports] = (await Promise.race([once(child.process, "message"), child.ended])) as [Record<string, number>];
    return { child, url: `http://127.0.0.1:${ports[name]}/`, startedAtMs };
  }
}
