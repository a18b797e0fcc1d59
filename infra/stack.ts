import * as pulumi from "@pulumi/pulumi";
import { InputError } from "../shared/core/machines/failure.ts";
import { SlurmburstCluster } from "./cluster.ts";
import { readSite } from "./site.ts";

/** The ready project: one cluster, from the stack's settings. */
export async function deployStack(): Promise<Record<string, pulumi.Input<string>>> {
  const settings = new pulumi.Config();
  try {
    const site = await readSite(settings.require("configFile"), {
      scriptsDir: settings.get("scriptsDir"),
      buildDir: settings.get("buildDir"),
    });
    const { configLocation, controllerAccount, nodeAccount, loginAccount } = new SlurmburstCluster("cluster", {
      site,
      existingBucket: settings.getBoolean("existingBucket"),
      warmInstances: settings.getObject("warmInstances"),
      grantWaitSeconds: settings.getNumber("grantWaitSeconds"),
      notificationChannels: settings.getObject("notificationChannels"),
      controllerMembers: settings.getObject("controllerMembers"),
      templateAccounts: settings.getObject("templateAccounts"),
      mungeKey: settings.getSecret("mungeKey"),
      slurmKey: settings.getSecret("slurmKey"),
    });
    return { configLocation, controllerAccount, nodeAccount, ...(loginAccount && { loginAccount }) };
  } catch (error) {
    // Pulumi prints a RunError without a stack trace.
    throw error instanceof InputError ? new pulumi.RunError(error.message) : error;
  }
}
