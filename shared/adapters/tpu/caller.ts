import type { ZodType } from "zod";
import { type Failure, messageOf, ProviderError } from "../../core/failure.ts";
import type { Clock } from "../../ports/clock.ts";
import type { TpuApi, TpuCall, TpuMethod } from "./api.ts";
import { failureOf } from "./errors.ts";
import { operationSchema, pageSchema, type QueuedResource, type TpuNode } from "./replies.ts";

export { failureIn } from "../../core/failure.ts";

/** Rides out a blip. A longer fault is for the caller, whose message is delivered again. */
const READ_ATTEMPTS = 3;
const READ_BACKOFF_MS = 200;

type Outcome<T> = { value: T; failure?: undefined } | { failure: Failure };

/** Calls to one project's TPU API, with replies validated. Each throws `ProviderError`. Writes are never repeated. */
export class TpuCaller {
  readonly #api: TpuApi;
  readonly #project: string;
  readonly #clock: Clock;

  constructor(api: TpuApi, project: string, clock: Clock) {
    this.#api = api;
    this.#project = project;
    this.#clock = clock;
  }

  /** As in `pathOf(zone, "nodes", name)`. */
  pathOf(zone: string, ...rest: string[]): string {
    return ["projects", this.#project, "locations", zone, ...rest].join("/");
  }

  /** Gives the id of the operation. */
  async write(method: TpuMethod, request: TpuCall["request"]): Promise<string> {
    const outcome = await this.#send({ method, request }, operationSchema, "unknown");
    if (outcome.failure) throw new ProviderError(outcome.failure);
    return outcome.value.name.slice(outcome.value.name.lastIndexOf("/") + 1);
  }

  /** Undefined: there is no such resource. */
  async get<T>(method: TpuMethod, name: string, schema: ZodType<T>): Promise<T | undefined> {
    const outcome = await this.#read({ method, request: { name } }, schema);
    if (!outcome.failure) return outcome.value;
    if (outcome.failure.kind === "gone") return undefined;
    throw new ProviderError(outcome.failure);
  }

  /** Every page. A page that cannot be read throws, so that a part never passes for the whole. */
  async list(
    method: "listNodes" | "listQueuedResources",
    zone: string,
  ): Promise<{ nodes: TpuNode[]; queuedResources: QueuedResource[] }> {
    const all = { nodes: [] as TpuNode[], queuedResources: [] as QueuedResource[] };
    const tokens = new Set<string>();
    for (let pageToken = ""; !tokens.has(pageToken); ) {
      tokens.add(pageToken);
      const outcome = await this.#read({ method, request: { parent: this.pathOf(zone), pageToken } }, pageSchema);
      if (outcome.failure) throw new ProviderError(outcome.failure);
      const { nodes, queuedResources, unreachable, nextPageToken } = outcome.value;
      if (unreachable.length > 0) break;
      all.nodes.push(...nodes);
      all.queuedResources.push(...queuedResources);
      if (!nextPageToken) return all;
      pageToken = nextPageToken;
    }
    throw new ProviderError({ kind: "transient", code: "UNREACHABLE", message: `${zone} cannot be listed whole` });
  }

  async #read<T>(call: TpuCall, schema: ZodType<T>): Promise<Outcome<T>> {
    for (let attempt = 1; ; attempt++) {
      const outcome = await this.#send(call, schema, "transient");
      if (outcome.failure?.kind !== "transient" || attempt === READ_ATTEMPTS) return outcome;
      await this.#clock.sleep(Math.round(READ_BACKOFF_MS * 2 ** (attempt - 1) * (0.5 + this.#clock.random())));
    }
  }

  async #send<T>(call: TpuCall, schema: ZodType<T>, unanswered: "unknown" | "transient"): Promise<Outcome<T>> {
    try {
      const reply = await this.#api.call(call);
      if (reply.error) return { failure: failureOf(reply.error, unanswered) };
      const { data, error } = schema.safeParse(reply.body);
      if (!error) return { value: data };
      const message = `The reply to ${call.method} is wrong at ${error.issues[0]?.path.join(".") || "its top level"}`;
      return { failure: { kind: unanswered, code: "MALFORMED_REPLY", message } };
    } catch (error) {
      return { failure: { kind: unanswered, code: "NO_REPLY", message: messageOf(error) } };
    }
  }
}
