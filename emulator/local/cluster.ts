import { writeFileSync } from "node:fs";
import { OBJECTS } from "../../shared/core/deployment/resources.ts";
import { serveCompute } from "../compute/server.ts";
import { serveIam } from "../iam/server.ts";
import { StorageModel } from "../storage/model.ts";
import { serveStorage } from "../storage/server.ts";
import { realTimeline } from "../timeline.ts";
import { serveTpu } from "../tpu/server.ts";
import type { Child } from "./children.ts";
import { followVms, localCompute, shapesOf } from "./compute.ts";
import { watchConfig } from "./config-watch.ts";
import { serveControl } from "./control-server.ts";
import { Controller, type Installer } from "./controller.ts";
import { eventLog } from "./event-log.ts";
import { startFunctions, startScheduler } from "./functions.ts";
import { prepareGuests } from "./guest-surroundings.ts";
import { provideJobScripts } from "./job-scripts.ts";
import { Guests } from "./guests.ts";
import { localIam } from "./iam.ts";
import { layoutOf } from "./layout.ts";
import { BUCKET, followedConfig, localConfigOf } from "./local-config.ts";
import { Parts } from "./parts.ts";
import { LocalPool } from "./pilots.ts";
import type { Plan } from "./plan.ts";
import { routesOf } from "./routes.ts";
import { startGoogleServices, startOwnServices } from "./services.ts";
import { tokenOf, type Variables, writeShellEnv } from "./shell-env.ts";
import { startSink } from "./sink.ts";
import { localTpu } from "./tpu.ts";
import { becomesTrue } from "./wait.ts";

/** The agent takes two seconds to load and report, and many times that on a busy machine. */
const FIRST_REPORT_LIMIT_MS = 120_000;

/** Starts every part, and returns when a job could be submitted. All of it ends with this process. */
export async function startCluster(plan: Plan, installer: Installer, onStep: (text: string) => void): Promise<void> {
  const layout = layoutOf(plan.dir);
  const local = localConfigOf(plan, layout);
  const { config } = local;
  const parts = new Parts();

  onStep("Starting the emulated cloud");
  const compute = localCompute(local);
  const tpu = localTpu(local.project);
  const storage = new StorageModel(realTimeline);
  storage.put(BUCKET, `${config.slurm_cluster_name}/${OBJECTS.config}`, local.text);
  provideJobScripts(storage, config);
  const services = await (plan.googleEmulators
    ? startGoogleServices(layout, local)
    : startOwnServices(parts, layout, local));
  const iam = localIam(local, layout, services.variables);
  compute.enforce(iam);
  for (const model of [tpu, storage, services.models?.pubsub, services.models?.firestore]) if (model) model.iam = iam;
  const controller = await Controller.create(layout, config, plan.programs);
  const pool = new LocalPool(layout, controller.slurm, parts);
  await pool.provideFor(config);
  const variables: Variables = {
    SLURM_CONF: controller.slurm.confPath,
    SLURMBURST_CONFIG: `${local.bucketPath}/${OBJECTS.config}`,
    SLURMBURST_PROJECT: local.project,
    SLURMBURST_COMPUTE_ENDPOINT: await parts.addServer("compute", (port) => serveCompute(compute, { port })),
    SLURMBURST_TPU_ENDPOINT: await parts.addServer("tpu", (port) => serveTpu(tpu, port)),
    SLURMBURST_STORAGE_ENDPOINT: await parts.addServer("storage", (port) => serveStorage(storage, { port })),
    SLURMBURST_IAM_ENDPOINT: await parts.addServer("iam", (port) => serveIam(iam, port)),
    ...services.variables,
  };

  const log = eventLog(layout, "vms");
  const { slurm } = controller;
  const onStart = (): void => controller.recordDaemons();
  const unbootable = new Set<string>();
  const options = {
    slurm,
    compute,
    cluster: config.slurm_cluster_name,
    unbootable,
    bootSeconds: plan.bootSeconds,
    log,
    onStart,
  };
  const guests = plan.slurmd ? new Guests(options, await prepareGuests(layout, local, storage, variables)) : undefined;
  for (const model of [compute, tpu]) followVms(model, log, guests);

  onStep("Starting slurmctld and the functions");
  const hooks = await controller.install(installer, await shapesOf(local), variables);
  const [urls] = await Promise.all([startFunctions(parts, layout, variables), controller.startSlurmctld(parts)]);
  await services.subscribe(urls);
  const publish = (body: string): Promise<void> => services.publish("interrupt", body);
  startSink(compute, { ownToken: tokenOf("delete", variables), publish, log });
  onStep("Waiting for the agent's first report");
  const agent = await controller.startAgent(parts, { ...variables, ...pool.env });
  await awaitReport(agent, () => storage.get(BUCKET, `${config.slurm_cluster_name}/${OBJECTS.report}`) !== undefined);
  await startScheduler(parts, urls, plan.syncSeconds, eventLog(layout, "scheduler"));

  const current = followedConfig(config, () => storage.get(BUCKET, `${config.slurm_cluster_name}/${OBJECTS.config}`));
  const routes = routesOf({ compute, tpu, iam, parts, models: services.models, unbootable, guests, config: current });
  writeFileSync(layout.controlUrlFile, (await serveControl(routes)).url);
  void watchConfig(plan, config.slurm_cluster_name, storage, compute, pool);
  writeShellEnv(
    layout,
    { ...variables, CONDOR_CONFIG: pool.env.CONDOR_CONFIG, SLURMBURST_API: `http://${controller.apiAddress}` },
    hooks,
    plan.programs.binDir,
  );
}

async function awaitReport(agent: Child, hasReported: () => boolean): Promise<void> {
  if (await Promise.race([becomesTrue(hasReported, FIRST_REPORT_LIMIT_MS), agent.ended])) return;
  throw new Error(`The agent wrote no report within ${FIRST_REPORT_LIMIT_MS / 1000} s; see agent.log.`);
}
