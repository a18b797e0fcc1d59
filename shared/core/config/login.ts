/** What follows from the `login` block. */
import { networkName } from "../deployment/resources.ts";
import { regionOf } from "../machines/machine.ts";
import { checkMetadataAndTags, resolveShieldedVm } from "./nodesets/vm-settings.ts";
import type { Findings } from "./reading/findings.ts";
import type { WrittenConfig } from "./schema/config-schema.ts";
import type { Config, Login } from "./types.ts";

/**
 * A node's name ends in a hyphen and a number. These do not, so no nodeset of any cluster can have one of them, and
 * their audit events do not pass the sink.
 */
export function loginNames({ slurm_cluster_name: cluster, login }: Config): string[] {
  return Array.from({ length: login?.count ?? 0 }, (_, index) => `${cluster}-login${index}`);
}

/** Puts the login nodes beside the deployment's controller. Earlier releases ignored the block, so its errors are faults. */
export function resolveLogin(
  written: Pick<WrittenConfig, "login" | "controller" | "slurm_cluster_name">,
  findings: Findings,
): Login | undefined {
  const { login: given, controller, slurm_cluster_name: cluster } = written;
  if (given === undefined) return undefined;
  const refuse = (key: string[], causeAndCure: string): void => findings.fault(["login", ...key], causeAndCure);
  const login = { ...(controller && { zone: controller.zone, subnetwork: networkName(cluster) }), ...given };
  for (const key of ["zone", "subnetwork"] as const) {
    if (login[key] !== undefined || findings.isFaulty(["login", key])) continue;
    refuse([key], "it is missing, and there is no controller block to take it from. Set it.");
  }
  const region = regionOf(login.zone ?? "");
  if (controller && login.subnetwork === networkName(cluster) && !Object.hasOwn(controller.subnets, region)) {
    refuse(["zone"], `${region} has no range in controller.subnets. Add one, as in {${region}: 10.129.0.0/16}.`);
  }
  if (controller && login.metadata?.["enable-oslogin"] !== undefined) {
    const cause = "the controller has its users from OS Login, and their ids must be the same here";
    refuse(["metadata", "enable-oslogin"], `${cause}. Remove this item.`);
  }
  return findings.leniently(() => {
    checkMetadataAndTags(login, ["login"], findings);
    return resolveShieldedVm(login, ["login"], findings);
  });
}

/** The texts of the faults in the block. Each has the key's path after the file's name. */
export function loginFaults({ faults = [] }: Config): string[] {
  return faults.map(({ text }) => text).filter((text) => /: login[.:]/.test(text));
}
