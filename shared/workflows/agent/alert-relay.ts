/**
 * Brings the agent's alerts to Cloud Monitoring, whose policies see only the functions' logs. The agent publishes them
 * to the topic `delete`, and that function logs them again. So the controller needs no logging agent and no further
 * permission, wherever it runs, and an alert gets out even while slurmctld is down and no report can be written.
 */
import { decodeOr } from "../../core/formats/all-formats.ts";
import { type AgentAlert, DELETE } from "../../core/formats/messages.ts";
import { messageOf } from "../../core/machines/failure.ts";
import type { Bus } from "../../ports/bus.ts";
import type { Clock } from "../../ports/clock.ts";
import type { Log, LogFields } from "../../ports/log.ts";
import { Routine } from "./routine.ts";

/** How many alerts of one name wait in an outage. The limit is by name, so that a frequent one pushes out no other. */
const KEPT_PER_NAME = 20;
/** Enough for an error and its cause. agent.log has the whole entry. */
const MAX_TEXT_LENGTH = 2000;
/** Alerts that come together share a message, and a flood costs no more than one message in this time. */
const POLL_MS = 2000;

interface RelayPorts {
  bus: Pick<Bus, "publish">;
  clock: Clock;
  /** Holds the alerts that could not be published, for the next agent. */
  backlog: { load(): Promise<string | undefined>; save(text: string): Promise<void> };
}

export class AlertRelay {
  /** Passes every entry on, and queues each error that has an `alert` field. */
  readonly log: Log;
  #waiting: AgentAlert[] = [];
  /** What the backlog holds. Undefined until it has been read. */
  #saved: string | undefined;

  constructor(log: Log, clock: Pick<Clock, "nowMs">) {
    this.log = {
      debug: (message, fields) => log.debug(message, fields),
      info: (message, fields) => log.info(message, fields),
      warn: (message, fields) => log.warn(message, fields),
      error: (message, fields) => {
        log.error(message, fields);
        const alert = alertIn(message, fields ?? {}, clock.nowMs());
        if (alert) this.#waiting = newest([...this.#waiting, alert]);
      },
    };
  }

  routine(ports: RelayPorts): Routine {
    return new Routine({ clock: ports.clock, log: this.log }, "send alerts", async () => {
      await this.#send(ports);
      return POLL_MS;
    });
  }

  async #send({ bus, backlog }: RelayPorts): Promise<void> {
    // A failing disk may be what an alert is about, so it must not keep one from being published.
    const warn = (error: unknown): undefined => {
      this.log.warn("Cannot use the file of unsent alerts", { error: messageOf(error) });
    };
    if (this.#saved === undefined) {
      this.#saved = (await backlog.load().catch(warn)) ?? "";
      const left = this.#saved === "" ? undefined : decodeOr(DELETE, this.#saved, warn);
      if (left?.kind === "alerts") this.#waiting = newest([...left.alerts, ...this.#waiting]);
    }
    const alerts = this.#waiting;
    if (alerts.length === 0) return;
    const save = async (text: string): Promise<void> => {
      if (text === this.#saved) return;
      this.#saved = text;
      await backlog.save(text).catch(warn);
    };
    const body = DELETE.encode({ kind: "alerts", alerts });
    await save(body);
    await bus.publish("delete", body);
    this.#waiting = this.#waiting.filter((alert) => !alerts.includes(alert));
    await save("");
  }
}

function alertIn(message: string, { alert, ...rest }: LogFields, nowMs: number): AgentAlert | undefined {
  if (typeof alert !== "string") return undefined;
  const cut = (text: string): string => text.slice(0, MAX_TEXT_LENGTH).toWellFormed();
  return { alert, message: cut(message), details: cut(JSON.stringify(rest)), raisedAt: new Date(nowMs).toISOString() };
}

/** Drops all but the last of equal alerts, and the oldest of a name that has too many. */
function newest(alerts: AgentAlert[]): AgentAlert[] {
  const distinct = new Map(alerts.map((each) => [JSON.stringify([each.alert, each.message, each.details]), each]));
  const byName = Map.groupBy(distinct.values(), ({ alert }) => alert);
  return [...byName.values()].flatMap((alike) => alike.slice(-KEPT_PER_NAME));
}
