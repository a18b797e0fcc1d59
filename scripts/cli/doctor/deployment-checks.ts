import { connectServices } from "../../../shared/adapters/connect-cloud.ts";
import { type Connection, connectionFrom, type Environment } from "../../../shared/adapters/connection.ts";
import { restBus } from "../../../shared/adapters/pubsub/rest.ts";
import { systemClock } from "../../../shared/adapters/system-clock.ts";
import type { LoadedConfig } from "../../../shared/core/config/parse.ts";
import { hasPilots } from "../../../shared/core/config/sides.ts";
import { OBJECTS } from "../../../shared/core/deployment.ts";
import { type Finding, skip } from "../../../shared/core/doctor/finding.ts";
import {
  judgeAppliedVersion,
  judgeBreakers,
  judgeControls,
  judgeLastPass,
  judgePilotPass,
  judgeReport,
  judgeRoundTrip,
  LAST_PASS,
} from "../../../shared/core/doctor/health.ts";
import type { Clock } from "../../../shared/ports/clock.ts";
import type { Log } from "../../../shared/ports/log.ts";
import { Cloud, type CloudPorts } from "../../../shared/workflows/cloud.ts";
import { readPilotStatus } from "../../../shared/workflows/fleet-status.ts";
import { readControls } from "../../../shared/workflows/operator/controls.ts";
import { makeRoundTrip } from "../../../shared/workflows/operator/round-trip.ts";
import { REPORT_POLL_MS } from "../../../shared/workflows/fresh-report.ts";
import { controllerDir, readSettings } from "../../controller/settings.ts";
import type { Check, RunCheck } from "./check.ts";

export interface Subject {
  location: string;
  loaded: LoadedConfig;
  env: Environment;
  waitMs: number;
  log: Log;
}

const cureFor = (service: string): string =>
  `Check that \`pulumi up\` has run, and that ${service} can be reached and used with these credentials.`;
const BUCKET_CURE = cureFor("the bucket");

/** What `pulumi up` made, tried by its effects. The clients are not closed: the command ends its process. */
export async function checkDeployment(run: RunCheck, subject: Subject): Promise<Check[]> {
  const { location, loaded, env, waitMs, log } = subject;
  const connecting = connectServices(env, location, loaded.config).then(
    (services) => new Cloud({ ...services, clock: systemClock, log, loadConfig: async () => loaded }),
  );
  const check = (name: string, cure: string, look: (cloud: Cloud) => Promise<Finding | Finding[]>): Promise<Check[]> =>
    run(name, cure, async () => look(await connecting));
  const trip = check("round-trip", cureFor("Pub/Sub and the bucket"), ({ ports }) => tryRoundTrip(ports, subject));
  const checks = await Promise.all([
    trip,
    // The trip calls for a new report, so these do not judge one from before a change or a restart.
    trip.then(() => check("report", BUCKET_CURE, async (cloud) => judgeReport(await cloud.readSituation()))),
    trip.then(() =>
      check("applied-version", BUCKET_CURE, async (cloud) => judgeAppliedVersion(await cloud.readSituation())),
    ),
    check("sync", BUCKET_CURE, ({ ports }) => checkLastPass(ports, waitMs)),
    check("controls", BUCKET_CURE, async (cloud) => {
      // It names the cure for a damaged object.
      await readControls(cloud.ports.blobs);
      return judgeControls(await cloud.readSituation());
    }),
    check("breakers", cureFor("Firestore and the bucket"), async (cloud) => {
      const pilots = await readPilotStatus(cloud.ports.blobs);
      return judgeBreakers(await cloud.records.read(), await cloud.readSituation(), pilots?.reading.fleet.rests);
    }),
    ...(hasPilots(loaded.config) ? [check("pilots", BUCKET_CURE, ({ ports }) => checkPilots(ports, subject))] : []),
  ]);
  return checks.flat();
}

async function tryRoundTrip(ports: CloudPorts, { loaded: { config }, env, waitMs }: Subject): Promise<Finding[]> {
  const hooks = hooksConnection(env);
  const hookBus = restBus(hooks ?? connectionFrom(env, config), config.slurm_cluster_name, Math.ceil(waitMs));
  const findings = judgeRoundTrip(await makeRoundTrip({ ...ports, hookBus }, waitMs), waitMs);
  if (hooks) return findings;
  const cure = "To try the hooks' own, run this on the controller as SlurmUser or root, with SLURM_CONF set.";
  return [...findings, skip("The pings were sent with your connection and credentials.", cure)];
}

/** Undefined away from the controller. The `hooks` check tells of settings that are there and cannot be used. */
function hooksConnection(env: Environment): Connection | undefined {
  try {
    return readSettings(controllerDir(env))?.connection;
  } catch {
    return undefined;
  }
}

async function checkLastPass({ blobs, clock }: CloudPorts, waitMs: number): Promise<Finding> {
  const blob = await awaitFirst(() => blobs.read(OBJECTS.lastPass), clock, waitMs);
  return judgeLastPass(blob && { ...LAST_PASS.decode(blob.text), ageMs: clock.nowMs() - blob.writtenAtMs });
}

async function checkPilots({ blobs, clock }: CloudPorts, { loaded, waitMs }: Subject): Promise<Finding> {
  const side = await awaitFirst(() => readPilotStatus(blobs), clock, waitMs);
  return judgePilotPass(side && { isSeen: side.isSeen, ageMs: clock.nowMs() - side.reading.syncedAtMs }, loaded.config);
}

/** A new deployment's first pass may be moments away. */
async function awaitFirst<T>(read: () => Promise<T | undefined>, clock: Clock, waitMs: number): Promise<T | undefined> {
  for (const endMs = clock.nowMs() + waitMs; clock.nowMs() < endMs; await clock.sleep(REPORT_POLL_MS)) {
    const found = await read();
    if (found) return found;
  }
  return undefined;
}
