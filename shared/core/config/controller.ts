/** What follows from the `controller` block, for the deployment and the functions alike. */
import { networkName } from "../deployment/resources.ts";
import { mungeSecretName, slurmKeySecretName } from "../deployment/identities.ts";
import { regionOf } from "../machines/machine.ts";
import type { Findings } from "./reading/findings.ts";
import type { WrittenConfig } from "./schema/config-schema.ts";
import type { Config, Controller } from "./types.ts";

/** Room for 65,532 VMs. */
const DEFAULT_RANGE = "10.128.0.0/16";
/** Google keeps the first two addresses of a subnetwork. */
const FIRST_FREE_ADDRESS = 2;

/** Puts the nodes in the controller's network, and tells them its address and where the keys are. */
export function withControllerDefaults(written: WrittenConfig): WrittenConfig {
  const { controller, slurm_cluster_name: cluster } = written;
  if (controller === undefined) return written;
  const region = regionOf(controller.zone);
  const range = controller.subnets[region] ?? DEFAULT_RANGE;
  const inNetwork = <Entry>(nodesets: Record<string, Entry>): Record<string, Entry> =>
    Object.fromEntries(
      Object.entries(nodesets).map(([key, nodeset]) => [key, { subnetwork: networkName(cluster), ...nodeset }]),
    );
  return {
    region,
    // A VM's short name does not resolve from other zones.
    slurm_control_addr: range.replace(/0\/\d+$/, String(FIRST_FREE_ADDRESS)),
    ...(written.enable_slurm_auth
      ? { slurm_key_secret: slurmKeySecretName(cluster) }
      : { munge_secret: mungeSecretName(cluster) }),
    ...written,
    controller: { ...controller, subnets: { ...controller.subnets, [region]: range } },
    nodeset: inNetwork(written.nodeset),
    nodeset_tpu: inNetwork(written.nodeset_tpu),
  };
}

/** The settings of `accounting` or `state_disk`, or undefined if it is off. */
export function settingsOf<Settings extends object>(
  written: boolean | Settings | undefined,
): Partial<Settings> | undefined {
  return written === true ? {} : written || undefined;
}

function checkStateDisk(controller: Controller | undefined, findings: Findings): void {
  const disk = settingsOf(controller?.state_disk);
  for (const key of ["size_gb", "delete_at_destroy"] as const) {
    if (disk?.existing === undefined || !disk[key]) continue;
    const cure = "the stack neither resizes nor deletes an existing disk. Remove this, and use gcloud.";
    findings.problem(["controller", "state_disk", key], cure);
  }
}

export function checkController(config: Config, findings: Findings): void {
  const { controller, slurm_cluster_name: cluster } = config;
  checkStateDisk(controller, findings);
  if (controller === undefined || findings.isFaulty(["controller", "subnets"])) return;
  const refuse = (causeAndCure: string): void => findings.problem(["controller", "subnets"], causeAndCure);
  for (const { nodeset_name: name, region, subnetwork } of Object.values(config.nodeset)) {
    if (subnetwork === networkName(cluster) && !Object.hasOwn(controller.subnets, region))
      refuse(`nodeset ${name} is in ${region}, which has no range. Add one, as in {${region}: 10.129.0.0/16}.`);
  }
  const ranges = Object.values(controller.subnets);
  for (const [at, range] of ranges.entries()) {
    const other = ranges.slice(0, at).find((earlier) => holds(earlier, range) || holds(range, earlier));
    if (other !== undefined) refuse(`${range} overlaps ${other}. Give each region a range of its own.`);
  }
  const home = controller.subnets[regionOf(controller.zone)] ?? DEFAULT_RANGE;
  if (!holds(home, config.slurm_control_addr ?? "")) {
    findings.problem(
      ["slurm_control_addr"],
      `the controller's VM gets this address. Write one in ${home}, or remove it.`,
    );
  }
}

/** Whether `range` holds an address, or the first address of another range. */
function holds(range: string, address: string): boolean {
  const size = 2 ** (32 - Number(range.split("/")[1]));
  const numberOf = (text: string): number =>
    text.split(/[./]/, 4).reduce((number, part) => number * 256 + Number(part), 0);
  return Math.floor(numberOf(range) / size) === Math.floor(numberOf(address) / size);
}
