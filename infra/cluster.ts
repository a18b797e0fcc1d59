import * as pulumi from "@pulumi/pulumi";
import { accountEmail } from "../shared/core/identities.ts";
import { addAlerts } from "./alerts.ts";
import { enableApis } from "./apis.ts";
import { addBucket, addObjects } from "./bucket.ts";
import { addController } from "./controller.ts";
import { addDatabase } from "./database.ts";
import { addBuilder, addFunctions } from "./functions.ts";
import { addAccounts, addGrants } from "./grants.ts";
import { Anchor, VmGuard } from "./guards.ts";
import { addSchedule, addSubscriptions, addTopics, grantPubSub } from "./messaging.ts";
import { addMungeKey, checkMungeKey } from "./munge.ts";
import { addNetwork } from "./network.ts";
import { checkOptions, type WrittenOptions } from "./options.ts";
import { Scope } from "./scope.ts";
import { addSink } from "./sink.ts";
import type { Site } from "./site.ts";
import { addTemplates } from "./templates.ts";

export interface SlurmburstClusterArgs extends WrittenOptions {
  /** From `readSite`. */
  site: Site;
  /** In base64. */
  mungeKey?: pulumi.Input<string>;
}

/** All that one cluster needs in Google Cloud. docs/deploy.md describes the arguments. */
export class SlurmburstCluster extends pulumi.ComponentResource {
  readonly configLocation: string;
  readonly controllerAccount: string;
  readonly nodeAccount: string;

  constructor(name: string, args: SlurmburstClusterArgs, resourceOptions?: pulumi.ComponentResourceOptions) {
    const { site, mungeKey, ...written } = args;
    const options = checkOptions(written);
    checkMungeKey(site, mungeKey !== undefined);
    super("slurmburst:index:Cluster", name, {}, resourceOptions);
    addStages(new Scope(name, this, site, options), mungeKey);
    this.configLocation = site.configLocation;
    this.controllerAccount = accountEmail(site.project, site.cluster, "controller");
    this.nodeAccount = accountEmail(site.project, site.cluster, "node");
    const { configLocation, controllerAccount, nodeAccount } = this;
    this.registerOutputs({ configLocation, controllerAccount, nodeAccount });
  }
}

function addStages(scope: Scope, mungeKey: pulumi.Input<string> | undefined): void {
  const { site } = scope;
  const { controller } = site.config;
  scope.add(Anchor, "anchor", site);
  scope.endStage();

  enableApis(scope);
  scope.endStage();

  addAccounts(scope);
  addBucket(scope);
  addDatabase(scope);
  addMungeKey(scope, mungeKey);
  const pubsubMember = addTopics(scope);
  if (controller) addNetwork(scope, controller);
  scope.endStage();

  addGrants(scope);
  grantPubSub(scope, pubsubMember);
  const repository = addBuilder(scope);
  addTemplates(scope);
  addObjects(scope, [...site.scripts, site.functionArchive, ...(site.tarball ? [site.tarball] : [])]);
  scope.endStage();

  // The functions act on a configuration at once, so all that it names is there before it.
  addObjects(scope, site.configFiles);
  scope.endStage();

  const urls = addFunctions(scope, repository);
  scope.endStage();

  addSubscriptions(scope, urls, pubsubMember);
  addSchedule(scope, urls);
  addSink(scope);
  scope.endStage();

  addAlerts(scope);
  if (controller) addController(scope, controller);
  scope.endStage();

  scope.add(VmGuard, "vm-guard", site);
}
