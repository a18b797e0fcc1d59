import type { Nodeset } from "../../core/config/types.ts";
import type { Command } from "../../core/controller/commands.ts";
import type { Topic } from "../../core/deployment/resources.ts";
import { errorFields, messageOf } from "../../core/machines/failure.ts";
import { alertOf, controlsAlert, type Flaw, isDamaged } from "../../core/fleet/records/damage.ts";
import type { FleetDraft } from "../../core/fleet/records/draft.ts";
import type { FleetEvent } from "../../core/fleet/records/history.ts";
import { logLevelOf } from "../../core/fleet/records/log-level.ts";
import { type Needs, takeDueWork } from "../../core/fleet/due-work.ts";
import { type FactsByNodeset, type Situation, whyIdle } from "../../core/fleet/situation.ts";
import { leaseWatcher, wakeUpsFor } from "../../core/fleet/wake-ups.ts";
import type { Cloud, CloudPorts } from "../cloud.ts";
import { NewerRecordsError } from "../state/fleet-loader.ts";
import type { Records } from "../state/fleet-store.ts";
import { Rebuild } from "../state/rebuild.ts";
import { scratchRecords } from "../state/scratch-records.ts";

/** The `idleBecause` of a run that a person asked for, and that changes nothing. */
export const DRY_RUN = "dry run";

/**
 * An invocation that read the controls longer ago than this reads them again before it creates. `purge` relies on that
 * to know when its pause holds.
 */
export const PAUSE_NOTICE_MS = 5000;

export interface Decision<T> {
  result: T;
  commands?: Command[];
}

export interface Reviewed<T> {
  result: T;
  needs: Needs;
}

/** One invocation of a workflow: it decides on the records, logs what happened, and passes on what others must do. */
export class Run {
  readonly ports: CloudPorts;
  readonly records: Records;
  readonly rebuild: Rebuild;
  readonly ownLookups: Cloud["ownLookups"];
  /** Why decisions are not acted on: a pause, a dry run or shadow mode. The records are then a copy in memory. */
  readonly idleBecause: string | undefined;
  readonly events: FleetEvent[] = [];
  readonly #cloud: Cloud;
  readonly #own: Topic | undefined;
  #situation: Situation;
  /** When the reading of the situation began. */
  #askedAtMs = 0;

  private constructor(cloud: Cloud, situation: Situation, own: Topic | undefined, idleBecause: string | undefined) {
    this.ports = cloud.ports;
    this.ownLookups = cloud.ownLookups;
    this.#cloud = cloud;
    this.#situation = situation;
    this.#own = own;
    this.idleBecause = idleBecause;
    this.records = idleBecause ? scratchRecords(cloud.records) : cloud.records;
    this.rebuild = idleBecause ? new Rebuild() : cloud.rebuild;
  }

  /** `own` is the topic whose work the caller does itself. */
  static async begin(cloud: Cloud, { own, isDry }: { own?: Topic; isDry?: boolean } = {}): Promise<Run> {
    const askedAtMs = cloud.ports.clock.nowMs();
    const situation = await cloud.readSituation();
    const run = new Run(cloud, situation, own, isDry ? DRY_RUN : whyIdle(situation));
    run.#askedAtMs = askedAtMs;
    if (situation.controlsFault) run.#log({ ...controlsAlert(situation.controlsFault), nodes: "" });
    return run;
  }

  get situation(): Situation {
    return { ...this.#situation, nowMs: this.ports.clock.nowMs() };
  }

  /** Reads the situation again, as after a long wait. Returns false if the cluster has been paused meanwhile. */
  async refresh(): Promise<boolean> {
    this.#askedAtMs = this.ports.clock.nowMs();
    this.#situation = await this.#cloud.readSituation();
    return this.idleBecause !== undefined || whyIdle(this.#situation) === undefined;
  }

  /** Like `refresh`, but reads nothing if the situation is recent. */
  async refreshIfSlow(): Promise<boolean> {
    return this.ports.clock.nowMs() - this.#askedAtMs <= PAUSE_NOTICE_MS || this.refresh();
  }

  async factsOf(nodesets: Iterable<Nodeset>): Promise<FactsByNodeset> {
    const entries = [...new Set(nodesets)].map(async (nodeset) => {
      const name = nodeset.nodeset_name;
      // Whatever goes wrong for one nodeset, the others go on.
      const facts = await this.#cloud.facts
        .of(nodeset, this.situation.config, !this.idleBecause)
        .catch((error: unknown) => {
          this.ports.log.error("Could not look up a nodeset's hardware and zones", {
            nodeset: name,
            ...errorFields(error),
          });
          return { failure: { kind: "transient", code: "INTERNAL", message: messageOf(error) } } as const;
        });
      return [name, facts] as const;
    });
    return new Map(await Promise.all(entries));
  }

  /**
   * The records, or undefined if new ones must be begun. An unreadable document raises an alert, and a damaged one is
   * set aside.
   */
  async readRecords(): Promise<FleetDraft | undefined> {
    const { records } = this;
    const fleet = await records.read().catch((error: unknown) => {
      if (error instanceof NewerRecordsError) this.#report(error.flaw);
      throw error;
    });
    for (const flaw of records.flaws) this.#report(flaw);
    if (!fleet || !records.flaws.some(isDamaged)) return fleet;
    await records.mend();
    return records.read();
  }

  #report(flaw: Flaw): void {
    const alert = { ...alertOf(flaw), nodes: "" };
    if (!this.events.some(({ text }) => text === alert.text)) this.#log(alert);
  }

  /** Commits a decision without acting on it. */
  async record<T>(decide: (fleet: FleetDraft, situation: Situation) => T): Promise<T> {
    const { result, events } = await this.records.transact((fleet) => decide(fleet, this.situation));
    for (const event of events) this.#log(event);
    return result;
  }

  /** Commits a decision, then tells the agent and the other functions what the records now call for. */
  async decide<T>(decide: (fleet: FleetDraft, situation: Situation) => Decision<T>): Promise<Reviewed<T>> {
    const { result, needs, watchUntilMs } = await this.record((fleet, situation) => {
      const { result, commands = [] } = decide(fleet, situation);
      const needs = takeDueWork(fleet, situation);
      needs.commands.push(...commands);
      return { result, needs, watchUntilMs: leaseWatcher(fleet, needs, situation) };
    });
    if (!this.idleBecause)
      await Promise.all(wakeUpsFor(needs, this.#own, watchUntilMs).map(([topic, body]) => this.publish(topic, body)));
    return { result, needs };
  }

  /**
   * Tries twice, and never throws. Every message follows from the records, so the next sync pass makes up for a lost
   * one.
   */
  async publish(topic: Topic, body: string): Promise<void> {
    const { bus, log } = this.ports;
    await bus
      .publish(topic, body)
      .catch(() => bus.publish(topic, body))
      .catch((error: unknown) =>
        log.warn("Could not publish; a sync pass will make up for it", { topic, error: String(error) }),
      );
  }

  #log(event: FleetEvent): void {
    this.events.push(event);
    const { kind, text, nodes, job, code, call } = event;
    const fields = {
      event: kind,
      nodes: nodes || undefined,
      job,
      call,
      ...(kind === "alert" ? { alert: code } : { code }),
    };
    const message = this.idleBecause ? `Not acted on (${this.idleBecause}): ${text}` : text;
    this.ports.log[logLevelOf(event, this.idleBecause !== undefined)](message, fields);
  }
}
