import { bucketPathOf } from "../../../shared/adapters/config-source.ts";
import { connectServices } from "../../../shared/adapters/connect-cloud.ts";
import { type Connection, connectionFrom, type Environment } from "../../../shared/adapters/connection.ts";
import { ownVersion } from "../../../shared/adapters/own-version.ts";
import { restBus } from "../../../shared/adapters/pubsub/rest.ts";
import { connectBlobs } from "../../../shared/adapters/storage/blobs.ts";
import { systemClock } from "../../../shared/adapters/system-clock.ts";
import type { LoadedConfig } from "../../../shared/core/config/reading/parse.ts";
import { hasPilots } from "../../../shared/core/config/sides.ts";
import { hasBackup, LEASE, STANDBY } from "../../../shared/core/controller/lease.ts";
import { REPORT } from "../../../shared/core/controller/report.ts";
import { OBJECTS } from "../../../shared/core/deployment/resources.ts";
import { judgeAgents } from "../../../shared/core/doctor/agents.ts";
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
import { judgeVersions } from "../../../shared/core/doctor/versions.ts";
import type { Clock } from "../../../shared/ports/clock.ts";
import type { Log } from "../../../shared/ports/log.ts";
import { Cloud, type CloudPorts } from "../../../shared/workflows/cloud.ts";
import { readPilotStatus } from "../../../shared/workflows/state/fleet-status.ts";
import { readControls } from "../../../shared/workflows/operator/controls.ts";
import { makeRoundTrip } from "../../../shared/workflows/operator/round-trip.ts";
import { REPORT_POLL_MS } from "../../../shared/workflows/steps/fresh-report.ts";
import { controllerDir, readSettings } from "../../controller/settings.ts";
import { within } from "../deadline.ts";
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

/** Checks what `pulumi up` made, by using it. The clients are not closed, since the command ends its process. */
export async function checkDeployment(run: RunCheck, subject: Subject): Promise<Check[]> {
  const { location, loaded, env, waitMs, log } = subject;
  const connecting = connectServices(env, location, loaded.config).then(
    (services) => new Cloud({ ...services, clock: systemClock, log, loadConfig: async () => loaded }),
  );
  const check = (name: string, cure: string, look: (cloud: Cloud) => Promise<Finding | Finding[]>): Promise<Check[]> =>
    run(name, cure, async () => look(await connecting));
  const trip = check("round-trip", cureFor("Pub/Sub and the bucket"), ({ ports }) => tryRoundTrip(ports, subject));
  const pass = check("sync", BUCKET_CURE, ({ ports }) => checkLastPass(ports, waitMs));
  const checks = await Promise.all([
    trip,
    // The round trip causes a new report. These checks wait for it, so that they do not judge one from before a change
    // or a restart.
    trip.then(() => check("report", BUCKET_CURE, async (cloud) => judgeReport(await cloud.readSituation()))),
    trip.then(() =>
      check("applied-version", BUCKET_CURE, async (cloud) => judgeAppliedVersion(await cloud.readSituation())),
    ),
    pass,
    Promise.all([trip, pass]).then(() => check("version", BUCKET_CURE, checkVersions)),
    check("controls", BUCKET_CURE, async (cloud) => {
      // Called for its error: if the controls are damaged, that names the cure.
      await readControls(cloud.ports.blobs);
      return judgeControls(await cloud.readSituation());
    }),
    check("breakers", cureFor("Firestore and the bucket"), async (cloud) => {
      const pilots = await readPilotStatus(cloud.ports.blobs);
      return judgeBreakers(await cloud.records.read(), await cloud.readSituation(), pilots?.reading.fleet.rests);
    }),
    ...(hasBackup(loaded.config) ? [check("agents", BUCKET_CURE, ({ ports }) => checkAgents(ports))] : []),
    ...(hasPilots(loaded.config) ? [check("pilots", BUCKET_CURE, ({ ports }) => checkPilots(ports, subject))] : []),
  ]);
  return checks.flat();
}

/**
 * Slurm's version as the controller last reported it, which is what `create` goes by. A failure is ignored here, since
 * the `report` check shows it.
 */
export function readSlurmVersion({
  location,
  loaded: { config },
  env,
  waitMs,
}: Omit<Subject, "log">): Promise<string | undefined> {
  const read = async (): Promise<string | undefined> => {
    const blobs = await connectBlobs(connectionFrom(env, config), bucketPathOf(location, config));
    const blob = await blobs.read(OBJECTS.report);
    return blob && REPORT.decode(blob.text).slurmVersion;
  };
  return within(waitMs, "No report came.", read()).catch(() => undefined);
}

async function checkVersions(cloud: Cloud): Promise<Finding> {
  const [{ report }, pass] = await Promise.all([cloud.readSituation(), cloud.ports.blobs.read(OBJECTS.lastPass)]);
  return judgeVersions(ownVersion(), report && { version: report.agentVersion }, pass && LAST_PASS.decode(pass.text));
}

async function tryRoundTrip(ports: CloudPorts, { loaded: { config }, env, waitMs }: Subject): Promise<Finding[]> {
  const hooks = hooksConnection(env);
  const hookBus = restBus(hooks ?? connectionFrom(env, config), config.slurm_cluster_name, Math.ceil(waitMs));
  const findings = judgeRoundTrip(await makeRoundTrip({ ...ports, hookBus }, waitMs), waitMs);
  if (hooks) return findings;
  const cure = "To try the hooks' own, run this on the controller as SlurmUser or root, with SLURM_CONF set.";
  return [...findings, skip("The pings were sent with your connection and credentials.", cure)];
}

/**
 * The hooks' connection settings, or undefined away from the controller. Unusable settings are ignored here, since the
 * `hooks` check shows them.
 */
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

export async function checkAgents({ blobs, clock }: Pick<CloudPorts, "blobs" | "clock">): Promise<Finding[]> {
  const [lease, standby] = await Promise.all([blobs.read(OBJECTS.lease), blobs.read(OBJECTS.standby)]);
  return judgeAgents(
    lease && { ...LEASE.decode(lease.text), ageMs: clock.nowMs() - lease.writtenAtMs },
    standby && { ...STANDBY.decode(standby.text), ageMs: clock.nowMs() - standby.writtenAtMs },
  );
}

async function checkPilots({ blobs, clock }: CloudPorts, { loaded, waitMs }: Subject): Promise<Finding> {
  const side = await awaitFirst(() => readPilotStatus(blobs), clock, waitMs);
  return judgePilotPass(side && { isSeen: side.isSeen, ageMs: clock.nowMs() - side.reading.syncedAtMs }, loaded.config);
}

/** Polls until `read` finds something, since a new deployment's first pass may be moments away. */
async function awaitFirst<T>(read: () => Promise<T | undefined>, clock: Clock, waitMs: number): Promise<T | undefined> {
  for (const endMs = clock.nowMs() + waitMs; clock.nowMs() < endMs; await clock.sleep(REPORT_POLL_MS)) {
    const found = await read();
    if (found) return found;
  }
  return undefined;
}
