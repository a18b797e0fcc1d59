import { hasPilots, pilotsOnly } from "../../core/config/sides.ts";
import { messageOf } from "../../core/failure.ts";
import { expandHostlist } from "../../core/hostlist.ts";
import { CREATE, DELETE, messageFor } from "../../core/messages.ts";
import { findNode } from "../../core/names.ts";
import { NEVER, type Stamp, stampOf } from "../../core/stamp.ts";
import type { Topic } from "../../core/deployment.ts";
import type { AgentPorts, AppliedConfig, PilotPorts } from "../agent/ports.ts";
import { Cloud } from "../cloud.ts";
import { workflowFor } from "../deliver.ts";
import { runScheduledSync } from "../scheduled-sync.ts";
import { callIn, currentLedger } from "../spooled-calls.ts";
import { pilotObjects } from "./objects.ts";

/**
 * The functions' workflows, run inside the agent for the nodesets of pilots. Their messages never leave the process, so
 * a schedd that hangs holds up no VM, and an outage of Pub/Sub or Firestore no pilot.
 */
export class PilotSide {
  readonly #ports: AgentPorts;
  readonly #applied: AppliedConfig;
  readonly #obey: (commands: string) => Promise<void>;
  readonly #cloud: Cloud;
  #heard: { since: Stamp; through: Stamp } = { since: NEVER, through: NEVER };
  /** The last pass saw every site, and nothing of ours there. */
  #isClear = false;

  constructor(ports: AgentPorts, own: PilotPorts, applied: AppliedConfig, obey: (commands: string) => Promise<void>) {
    this.#ports = ports;
    this.#applied = applied;
    this.#obey = obey;
    this.#cloud = new Cloud({
      ...own,
      blobs: pilotObjects(ports.blobs),
      bus: { publish: (topic, body) => Promise.resolve(this.#deliver(topic, body)) },
      clock: ports.clock,
      log: ports.log,
      loadConfig: () => Promise.resolve({ config: pilotsOnly(applied().config), version: applied().version }),
    });
  }

  /** Takes in the hook calls for pilots that have been spooled since the last time. */
  async hear(): Promise<void> {
    const { spool, log } = this.#ports;
    if (!hasPilots(this.#applied().config)) return;
    const contents = await spool.read();
    const ledger = currentLedger(contents, log);
    if (!ledger) return;
    const config = pilotsOnly(this.#applied().config);
    const since = stampOf(ledger.epoch, ledger.since);
    if (since !== this.#heard.since) this.#heard = { since, through: since };
    for (const item of contents.items) {
      const stamp = stampOf(ledger.epoch, item.counter);
      if (stamp <= this.#heard.through) continue;
      this.#heard.through = stamp;
      const entry = callIn(item, log);
      if (!entry || !expandHostlist(entry.nodes).some((name) => findNode(config, name))) continue;
      const message = messageFor(entry, stamp, ledger.lives);
      if (message?.kind === "resume") this.#deliver("create", CREATE.encode(message));
      if (message?.kind === "suspend") this.#deliver("delete", DELETE.encode(message));
    }
  }

  /** A sync pass. After the last nodeset of pilots has left the configuration, passes go on until its pilots are gone. */
  async sync(): Promise<void> {
    if (!hasPilots(this.#applied().config) && (this.#isClear || !(await this.#cloud.records.read()))) return;
    this.#isClear = false;
    const { coverage, fleet } = await runScheduledSync(this.#cloud);
    this.#isClear = coverage === "whole" && fleet.records().length === 0;
  }

  #deliver(topic: Topic, body: string): void {
    if (topic === "dead-letters") return;
    const handling = topic === "commands" ? this.#obey(body) : workflowFor(topic, body)(this.#cloud);
    handling.catch((error: unknown) =>
      this.#ports.log.warn("Work on pilots failed; the next pass takes it up", { topic, error: messageOf(error) }),
    );
  }
}
