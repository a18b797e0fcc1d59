import assert from "node:assert/strict";
import { testConfig } from "../support/config.ts";

const IMAGES = "https://www.googleapis.com/compute/v1/projects/schedmd-slurm-public/global/images";
const CONTROLLER = { zone: "us-central1-a" };

/** What the deployment asks for. `diskImage` is what the controller's disk reports, if it is there already. */
async function declared(settings: object, diskImage?: string) {
  const pulumi = await import("@pulumi/pulumi");
  const { addControllerDisk } = await import("../../infra/controller/vm.ts");
  const { addTemplates } = await import("../../infra/templates.ts");
  const config = testConfig(settings);
  const made = new Map();
  const add = (_kind, name, args, options) => {
    made.set(name.replace(/-slurmburst-.*/, ""), { args, options });
    return { image: pulumi.output(diskImage ?? args.image) };
  };
  const scope = { site: { project: "demo", config }, add } as never;
  addTemplates(scope, config.controller && addControllerDisk(scope, config.controller));
  const { promise, resolve } = Promise.withResolvers();
  pulumi.output(made.get("template").args).apply(resolve);
  const template = Object(await promise);
  return { disk: made.get("controller-disk"), template, boot: template.disks[0] };
}

describe("the deployment's images and disks", function () {
  this.timeout(60_000);

  it("give a new controller and its nodes the same, newest Slurm", async () => {
    const { disk, boot } = await declared({ controller: CONTROLLER });
    assert.match(disk.args.image, /advanced-compute-images.*slurm-2605-amd64$/);
    assert.equal(boot.sourceImage, disk.args.image);
  });

  it("keep the disk that release 0.1.0 made, and its Slurm on the nodes", async () => {
    const old = await declared({ controller: CONTROLLER }, `${IMAGES}/slurm-gcp-6-11-hpc-rocky-linux-8-1756000000`);
    assert.deepEqual(old.disk.options.ignoreChanges, ["image", "type"]);
    assert.match(old.boot.sourceImage, /family\/slurm-gcp-6-11-hpc-rocky-linux-8$/);
    assert.equal(old.template.name, (await declared({ controller: CONTROLLER })).template.name);
  });

  it("keep the first image where the controller's Slurm is unknown", async () => {
    for (const settings of [{}, { controller: { ...CONTROLLER, image: "projects/demo/global/images/ours" } }]) {
      assert.match((await declared(settings)).boot.sourceImage, /slurm-gcp-6-11/);
    }
  });

  for (const [machine_type, controllers, nodes] of [
    ["n2-standard-4", "pd-balanced", "pd-standard"],
    ["c3-standard-4", "pd-balanced", "pd-balanced"],
    ["n4-standard-4", "hyperdisk-balanced", "hyperdisk-balanced"],
    ["c9-standard-4", "hyperdisk-balanced", "hyperdisk-balanced"],
  ]) {
    it(`are of a type that ${machine_type} takes`, async () => {
      const { disk, boot } = await declared({
        controller: { ...CONTROLLER, machine_type },
        nodeset: { cpu: { machine_type } },
      });
      assert.deepEqual([disk.args.type, boot.diskType], [controllers, nodes]);
    });
  }

  it("put a nodeset's networks and Shielded VM into its template, in the provider's words", async () => {
    const second = { subnetwork: "second", nic_type: "GVNIC", access_config: [{ network_tier: "STANDARD" }] };
    const cpu = {
      machine_type: "n2-standard-32",
      subnetwork: "first",
      bandwidth_tier: "tier_1_enabled",
      additional_networks: [second],
      enable_shielded_vm: true,
      tags: ["web"],
      metadata: { motd: "hello" },
    };
    const link = "projects/demo/regions/us-central1/subnetworks";
    assert.partialDeepStrictEqual((await declared({ nodeset: { cpu } })).template, {
      tags: ["lab", "web"],
      metadata: { motd: "hello" },
      networkInterfaces: [
        { subnetwork: `${link}/first`, nicType: "GVNIC" },
        { subnetwork: `${link}/second`, nicType: "GVNIC", accessConfigs: [{ networkTier: "STANDARD" }] },
      ],
      networkPerformanceConfig: { totalEgressBandwidthTier: "TIER_1" },
      shieldedInstanceConfig: { enableSecureBoot: true, enableVtpm: true, enableIntegrityMonitoring: true },
    });
  });
});
