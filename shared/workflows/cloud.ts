import type { Config } from "../core/config/types.ts";
import { REPORT, type SlurmView, viewOf } from "../core/controller/report.ts";
import { CONTROLS, NO_CONTROLS } from "../core/controls.ts";
import { OBJECTS } from "../core/deployment.ts";
import type { Situation } from "../core/fleet/situation.ts";
import { decodeOr } from "../core/formats.ts";
import { expandHostlist } from "../core/hostlist.ts";
import type { Blob, Blobs } from "../ports/blobs.ts";
import type { Bus } from "../ports/bus.ts";
import type { Capacity } from "../ports/capacity.ts";
import type { Clock } from "../ports/clock.ts";
import type { Log } from "../ports/log.ts";
import type { StateStore } from "../ports/state-store.ts";
import { Facts } from "./facts.ts";
import { FleetStore } from "./fleet-store.ts";

export interface CloudPorts {
  store: StateStore;
  blobs: Blobs;
  bus: Bus;
  capacity: Capacity;
  clock: Clock;
  log: Log;
  /** The newest good configuration. */
  loadConfig(): Promise<{ config: Config; version: string }>;
}

/** One process's access to the cloud's side of a cluster, with what it may keep between requests. */
export class Cloud {
  readonly ports: CloudPorts;
  readonly records: FleetStore;
  readonly facts: Facts;
  #report: { blob: Blob; view: SlurmView | undefined } | undefined;
  #controls: Blob | undefined;

  constructor(ports: CloudPorts) {
    this.ports = ports;
    this.records = new FleetStore(ports.store, ports.clock);
    this.facts = new Facts(ports);
  }

  /** Throws if a part cannot be read: acting without the holds, or on a report that a newer one vetoes, is not safe. */
  async readSituation(): Promise<Situation> {
    const { blobs, clock } = this.ports;
    const [{ config, version }, report, controlsBlob] = await Promise.all([
      this.ports.loadConfig(),
      this.#readReport(),
      blobs.read(OBJECTS.controls, this.#controls),
    ]);
    this.#controls = controlsBlob;
    const controls = controlsBlob ? CONTROLS.decode(controlsBlob.text) : NO_CONTROLS;
    return {
      config,
      configVersion: version,
      report: report?.view,
      reportedAtMs: report?.view && report.blob.writtenAtMs,
      controls,
      held: new Set(expandHostlist(controls.held)),
      nowMs: clock.nowMs(),
    };
  }

  async #readReport(): Promise<{ blob: Blob; view: SlurmView | undefined } | undefined> {
    const { blobs, log } = this.ports;
    const known = this.#report;
    const blob = await blobs.read(OBJECTS.report, known?.blob);
    if (blob === known?.blob) return known;
    const report =
      blob && decodeOr(REPORT, blob.text, (error) => log.error("Ignored the report", { error: error.message }));
    this.#report = blob && { blob, view: report && viewOf(report) };
    return this.#report;
  }
}
