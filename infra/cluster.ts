import * as pulumi from "@pulumi/pulumi";
import { faultText } from "../shared/core/config/faults.ts";
import { accountEmail } from "../shared/core/deployment/identities.ts";
import { addAlerts, addPassMetric } from "./alerts.ts";
import { enableApis } from "./apis.ts";
import { addBucket, addObjects } from "./bucket.ts";
import { addController, addControllerDisk } from "./controller/vm.ts";
import { addStateDisk } from "./controller/state-disk.ts";
import { addDatabase } from "./database.ts";
import { addBuilder, addFunctions } from "./functions.ts";
import { addAccounts, addGrants, grantPassword } from "./grants.ts";
import { Anchor, FirstWait, VmGuard } from "./guards.ts";
import { addKeys, checkKeys, type GivenKeys } from "./keys.ts";
import { addLoginNodes, checkLogin } from "./login.ts";
import { addSchedule, addSubscriptions, addTopics, grantPubSub } from "./messaging.ts";
import { addNetwork } from "./network.ts";
import { checkOptions, type WrittenOptions } from "./options.ts";
import { Scope } from "./scope.ts";
import { addSink } from "./sink.ts";
import type { Site } from "./site.ts";
import { addTemplates } from "./templates.ts";

export interface SlurmburstClusterArgs extends WrittenOptions, GivenKeys {
  /** From `readSite`. */
  site: Site;
}

/** All that one cluster needs in Google Cloud. docs/reference/deployment.md describes the arguments. */
export class SlurmburstCluster extends pulumi.ComponentResource {
  readonly configLocation: string;
  readonly controllerAccount: string;
  readonly nodeAccount: string;
  /** Only with a `login` block. */
  readonly loginAccount?: string;

  constructor(name: string, args: SlurmburstClusterArgs, resourceOptions?: pulumi.ComponentResourceOptions) {
    const { site, mungeKey, slurmKey, ...written } = args;
    const keys = { mungeKey, slurmKey };
    const options = checkOptions(written);
    checkKeys(site, keys);
    checkLogin(site);
    super("slurmburst:index:Cluster", name, {}, resourceOptions);
    for (const fault of site.config.faults ?? []) void pulumi.log.warn(faultText(fault), this);
    addStages(new Scope(name, this, site, options), keys);
    this.configLocation = site.configLocation;
    this.controllerAccount = accountEmail(site.project, site.cluster, "controller");
    this.nodeAccount = accountEmail(site.project, site.cluster, "node");
    this.loginAccount = site.config.login && accountEmail(site.project, site.cluster, "login");
    const { configLocation, controllerAccount, nodeAccount, loginAccount } = this;
    this.registerOutputs({ configLocation, controllerAccount, nodeAccount, loginAccount });
  }
}

function addStages(scope: Scope, keys: GivenKeys): void {
  const { site } = scope;
  const { controller } = site.config;
  scope.add(Anchor, "anchor", site);
  scope.endStage();

  enableApis(scope);
  scope.endStage();

  addAccounts(scope);
  addBucket(scope);
  addDatabase(scope);
  addKeys(scope, keys);
  const passes = addPassMetric(scope);
  const pubsubMember = addTopics(scope);
  if (controller) addNetwork(scope, controller);
  scope.endStage();

  addGrants(scope);
  grantPassword(scope);
  grantPubSub(scope, pubsubMember);
  const repository = addBuilder(scope);
  const disk = controller && addControllerDisk(scope, controller);
  const stateDisk = controller && addStateDisk(scope, controller);
  addTemplates(scope, disk);
  addObjects(scope, [...site.scripts, site.functionArchive, ...(site.tarball ? [site.tarball] : [])]);
  scope.endStage();

  // The functions act on a configuration at once, so it is uploaded only after all that it names exists.
  addObjects(scope, site.configFiles);
  // The functions' build fails if the builder's IAM grants have not taken effect yet.
  scope.add(FirstWait, "grants-spread", scope.options.grantWaitSeconds);
  scope.endStage();

  const urls = addFunctions(scope, repository);
  scope.endStage();

  addSubscriptions(scope, urls, pubsubMember);
  addSchedule(scope, urls);
  addSink(scope);
  scope.endStage();

  if (controller && disk) {
    addController(scope, controller, disk, stateDisk);
    scope.endStage();
  }

  // The cluster can make VMs from here on, so it gets a guard now, in case an alert fails to deploy. The second guard
  // comes after the alerts, so that a refused destroy stops before it deletes them.
  scope.add(VmGuard, "early-vm-guard", site);
  addAlerts(scope, passes);
  // After the controller, so that none takes its address.
  addLoginNodes(scope, disk);
  scope.endStage();

  scope.add(VmGuard, "vm-guard", site);
}
