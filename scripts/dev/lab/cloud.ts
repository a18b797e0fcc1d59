import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { keySecretOf } from "../../../infra/keys.ts";
import type { Site } from "../../../infra/site.ts";
import { ComputeModel } from "../../../emulator/compute/model.ts";
import { serveCompute } from "../../../emulator/compute/server.ts";
import { QUICK_TIMINGS } from "../../../emulator/compute/settings.ts";
import { eventLog } from "../../../emulator/local/event-log.ts";
import { startFunctions, startScheduler } from "../../../emulator/local/functions.ts";
import { localIam } from "../../../emulator/local/iam.ts";
import type { Layout } from "../../../emulator/local/layout.ts";
import { Parts } from "../../../emulator/local/parts.ts";
import { startOwnServices } from "../../../emulator/local/services.ts";
import { tokenOf } from "../../../emulator/local/shell-env.ts";
import { startSink } from "../../../emulator/local/sink.ts";
import { localTpu } from "../../../emulator/local/tpu.ts";
import { serveSecrets } from "../../../emulator/secrets/server.ts";
import { StorageModel } from "../../../emulator/storage/model.ts";
import { serveStorage } from "../../../emulator/storage/server.ts";
import { realTimeline } from "../../../emulator/timeline.ts";
import { serveTpu } from "../../../emulator/tpu/server.ts";
import { type Front, serveFront, UNIVERSE_DOMAIN } from "./front.ts";

/** What Compute gives a Spot VM to shut down. Every VM of the lab gets as long. */
const SHUTDOWN_MS = 30_000;
/**
 * How long a host stays off before a boot. Slurm ignores a node whose boot it dates before the power-up or the reboot
 * that it asked for. It works in whole seconds, so it can date a container's boot 2 s too early. No real VM starts that
 * soon.
 */
export const STAGING_MS = 2500;
const SYNC_SECONDS = 10;
const KEY_BYTES = 1024;

/** The emulated project that a site is deployed to, with the real functions. */
export interface LabCloud {
  compute: ComputeModel;
  storage: StorageModel;
  /** By `projects/P/secrets/NAME`. */
  secrets: Map<string, Buffer>;
  front: Front;
  /** Can stop and start the `scheduler` of sync passes. */
  parts: Pick<Parts, "stop" | "start">;
  close(): Promise<void>;
}

/** Puts in the bucket what the stack would, in the stack's order. */
export function upload(storage: StorageModel, { bucket, prefix, scripts, tarball, configFiles }: Site): void {
  for (const each of [...scripts, ...(tarball ? [tarball] : []), ...configFiles]) {
    storage.put(bucket, prefix + each.name, "path" in each ? readFileSync(each.path) : each.text);
  }
}

export async function startCloud(site: Site, layout: Layout): Promise<LabCloud> {
  const { config, project, configLocation } = site;
  const local = { config, project, bucketPath: config.bucket_path ?? "" };
  const parts = new Parts();
  const timings = { ...QUICK_TIMINGS, stagingMs: STAGING_MS, stoppingMs: SHUTDOWN_MS, jitter: 0 };
  const compute = new ComputeModel(realTimeline, { project, timings });
  // VMs get addresses in the next /24, since the first ones of the range are the bridge's and the controller's.
  compute.onVmChange(({ vm, from }) => {
    if (from === undefined) Object.assign(vm, { address: vm.address.replace(/\.0\.(\d+)$/, ".1.$1") });
  });
  const storage = new StorageModel(realTimeline);
  upload(storage, site);
  const tpu = localTpu(project);
  const services = await startOwnServices(parts, layout, local);
  const iam = localIam(local, layout, {});
  compute.enforce(iam);
  for (const model of [tpu, storage, services.models?.pubsub, services.models?.firestore]) if (model) model.iam = iam;

  const keys = [keySecretOf(site, "munge"), keySecretOf(site, "slurm")];
  const secrets = new Map(keys.flatMap((key) => (key ? [[key.path, randomBytes(KEY_BYTES)] as const] : [])));
  const readers = [tokenOf("controller"), tokenOf("node"), tokenOf("login")];
  const storageUrl = await parts.addServer("storage", (port) => serveStorage(storage, { port }));
  const front = await serveFront(layout.run, {
    storage: storageUrl,
    pubsub: services.variables.SLURMBURST_PUBSUB_ENDPOINT ?? "",
    secretmanager: await parts.addServer("secrets", () => serveSecrets(secrets, readers)),
  });

  const urls = await startFunctions(parts, layout, {
    ...services.variables,
    SLURMBURST_CONFIG: configLocation,
    SLURMBURST_PROJECT: project,
    SLURMBURST_UNIVERSE_DOMAIN: UNIVERSE_DOMAIN,
    SLURMBURST_STORAGE_ENDPOINT: storageUrl,
    SLURMBURST_COMPUTE_ENDPOINT: await parts.addServer("compute", (port) => serveCompute(compute, { port })),
    SLURMBURST_TPU_ENDPOINT: await parts.addServer("tpu", (port) => serveTpu(tpu, port)),
  });
  await services.subscribe(urls);
  const publish = (body: string): Promise<void> => services.publish("interrupt", body);
  startSink(compute, { ownToken: tokenOf("delete"), publish, log: eventLog(layout, "vms") });
  await startScheduler(parts, urls, SYNC_SECONDS, eventLog(layout, "scheduler"));
  const close = async (): Promise<void> => {
    front.close();
    await parts.close();
  };
  return { compute, storage, secrets, front, parts, close };
}
