import { configInForce } from "../core/change/in-force.ts";
import type { Config } from "../core/config/types.ts";
import { REPORT, type SlurmView, viewOf } from "../core/controller/report.ts";
import { CONTROLS, NO_CONTROLS, unreadableControlsText } from "../core/formats/controls.ts";
import { OBJECTS } from "../core/deployment/resources.ts";
import type { MinuteShare } from "../core/fleet/launch/minute-share.ts";
import type { Situation } from "../core/fleet/situation.ts";
import { decodeOr } from "../core/formats/all-formats.ts";
import { expandHostlist } from "../core/slurm/hostlist.ts";
import type { Blob, Blobs } from "../ports/blobs.ts";
import type { Bus } from "../ports/bus.ts";
import type { Capacity } from "../ports/capacity.ts";
import type { Clock } from "../ports/clock.ts";
import type { Log } from "../ports/log.ts";
import type { StateStore } from "../ports/state-store.ts";
import { spareDefinition } from "./agent/change/recall.ts";
import { Facts } from "./state/facts.ts";
import { FleetStore } from "./state/fleet-store.ts";
import { Rebuild } from "./state/rebuild.ts";
import { sharedRead } from "./state/shared-read.ts";

export interface CloudPorts {
  store: StateStore;
  blobs: Blobs;
  bus: Bus;
  capacity: Capacity;
  clock: Clock;
  log: Log;
  /** slurmburst's version. Only the functions give it. */
  version?: string;
  /** The newest good configuration. */
  loadConfig(): Promise<{ config: Config; version: string }>;
}

/** One process's access to the cloud's side of a cluster, with what it may keep between requests. */
export class Cloud {
  readonly ports: CloudPorts;
  readonly records: FleetStore;
  readonly rebuild = new Rebuild();
  readonly facts: Facts;
  /**
   * The facts of edited nodesets that Slurm does not have in their new form yet. A second cache, since each keeps one
   * entry for a name.
   */
  readonly comingFacts: Facts;
  /** How many names this process's routine lookups have read, or are reading. See core/fleet/intake/lookups.ts. */
  readonly ownLookups: { share?: MinuteShare } = {};
  #configs: { desired: Config; applied: Config | undefined; inForce: Config } | undefined;
  #report: { blob: Blob; view: SlurmView | undefined } | undefined;
  readonly #readReport = sharedRead(() => this.#fetchReport());
  #controls: Blob | undefined;
  #lastControls = NO_CONTROLS;

  constructor(ports: CloudPorts) {
    this.ports = ports;
    this.records = new FleetStore(ports.store, ports.clock);
    this.facts = new Facts(ports, () => this.#report?.view?.slurmVersion);
    this.comingFacts = new Facts(ports, () => this.#report?.view?.slurmVersion);
  }

  /** As of the last `readSituation`: the newest good configuration, and the one that is acted on. */
  get configs(): { desired: Config; inForce: Config } | undefined {
    return this.#configs;
  }

  /**
   * Throws if a part cannot be fetched: it is not safe to act without the holds, or on a report that a newer one may
   * contradict.
   */
  async readSituation(): Promise<Situation> {
    const { blobs, clock } = this.ports;
    const [{ config, version }, report, controlsBlob] = await Promise.all([
      this.ports.loadConfig(),
      this.#readReport(),
      blobs.read(OBJECTS.controls, this.#controls),
    ]);
    this.#controls = controlsBlob;
    const definition = report?.view ? report.view.definition : await spareDefinition(blobs);
    let controlsFault: string | undefined;
    const onFault = (error: Error): void => void (controlsFault = unreadableControlsText(error.message));
    const stored = controlsBlob ? decodeOr(CONTROLS, controlsBlob.text, onFault) : NO_CONTROLS;
    const controls = stored ?? { ...this.#lastControls, isPaused: true };
    this.#lastControls = controls;
    return {
      config: this.#inForce(config, definition?.config),
      configVersion: version,
      report: report?.view,
      reportedAtMs: report?.view && report.blob.writtenAtMs,
      controls,
      controlsFault,
      held: new Set(expandHostlist(controls.held)),
      nowMs: clock.nowMs(),
    };
  }

  #inForce(desired: Config, applied: Config | undefined): Config {
    if (this.#configs?.desired !== desired || this.#configs.applied !== applied) {
      // Only the pilots' configuration has `nodeset_cloud`. It is derived from the one in force, and needs no merging.
      this.#configs = { desired, applied, inForce: desired.nodeset_cloud ? desired : configInForce(desired, applied) };
    }
    return this.#configs.inForce;
  }

  async #fetchReport(): Promise<{ blob: Blob; view: SlurmView | undefined } | undefined> {
    const { blobs, log } = this.ports;
    const known = this.#report;
    const blob = await blobs.read(OBJECTS.report, known?.blob);
    if (blob === known?.blob) return known;
    const report =
      blob &&
      decodeOr(REPORT, blob.text, (error) =>
        log.error("Ignored the report", { alert: "unreadable-report", error: error.message }),
      );
    this.#report = blob && { blob, view: report && viewOf(report) };
    return this.#report;
  }
}
