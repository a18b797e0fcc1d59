import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ownFile } from "../../shared/adapters/own-files.ts";
import { FUNCTIONS } from "../../shared/core/deployment/resources.ts";
import { accountEmail, GRANTS } from "../../shared/core/deployment/identities.ts";
import { siteOf } from "./mocks.ts";
import { canRunProvider, tofu } from "./real-provider/tofu.ts";
import { translate } from "./real-provider/translate.ts";

const read = (path: string) => readFileSync(ownFile(path), "utf8");
const DOCUMENTED = `${/```yaml\n(.*?)```/s.exec(read("docs/tasks/deploy.md"))?.[1]}`;
const EVERY_OPTION = read("test/infra/real-provider/every-option.yaml");
const EVERY_SETTING = {
  existingBucket: true,
  warmInstances: { create: 2 },
  grantWaitSeconds: 0,
  notificationChannels: ["projects/my-project/notificationChannels/123"],
  controllerMembers: ["serviceAccount:head-node@other-project.iam.gserviceaccount.com"],
  templateAccounts: ["old-nodes@other-project.iam.gserviceaccount.com"],
  slurmKey: Buffer.alloc(32, 201).toString("base64"),
  mungeKey: Buffer.alloc(64, 200).toString("base64"),
};
/** Most of an apply is the provider's own sleeping. */
const APPLY_AND_PLAN = ["apply -auto-approve -parallelism=100", "plan -detailed-exitcode -parallelism=100"];

/** `sent(path)` gives the bodies of the writes to paths that end so. */
function outcomeOf(site, [applied, planned]) {
  assert.ok(applied.isOk, applied.stderr);
  const writes = applied.requests.filter(({ method }) => method !== "GET");
  const sent = (end: string) =>
    writes.filter(({ name }) => name.endsWith(end)).map(({ query, body }) => ({ name: query.name, ...body }));
  const template = (nodeset: string) => sent("/instanceTemplates").find(({ name }) => name.includes(`-${nodeset}-`));
  return { site, applied, planned, writes, sent, template: (nodeset: string) => template(nodeset).properties };
}

(canRunProvider() ? describe : describe.skip)("the stack on Google's real provider, with a recorder", function () {
  this.timeout(900_000);
  const stacks: Record<string, ReturnType<typeof outcomeOf>> = {};
  let documented: ReturnType<typeof outcomeOf>;
  let full: ReturnType<typeof outcomeOf>;

  before(async () => {
    const [{ stdout }] = await tofu(["providers schema -json"]);
    const { resource_schemas: schemas } = JSON.parse(stdout).provider_schemas["registry.terraform.io/hashicorp/google"];
    const scriptsDir = mkdtempSync(join(tmpdir(), "slurmburst-scripts-"));
    mkdirSync(join(scriptsDir, "compute.d"));
    writeFileSync(join(scriptsDir, "compute.d/hello.sh"), "echo hello");
    const sites = [await siteOf(DOCUMENTED), await siteOf(EVERY_OPTION, scriptsDir)];
    const declared = [await translate(sites[0], {}, schemas), await translate(sites[1], EVERY_SETTING, schemas)];
    rmSync(scriptsDir, { recursive: true });
    const results = await Promise.all(declared.map((resources) => tofu(APPLY_AND_PLAN, resources)));
    stacks["the documented example"] = documented = outcomeOf(sites[0], results[0]);
    stacks["every option"] = full = outcomeOf(sites[1], results[1]);
  });

  for (const title of ["the documented example", "every option"]) {
    describe(`with ${title}`, () => {
      const stack = () => stacks[title] ?? assert.fail("The stack was not applied.");

      it("applies without a warning or a request to any other address, and then plans no change", () => {
        const { applied, planned } = stack();
        assert.doesNotMatch(applied.stdout, /Warning:/);
        const strays = [...applied.requests, ...planned.requests].filter(({ api }) => api === "");
        assert.deepEqual(strays, []);
        assert.ok(planned.isOk, planned.stdout + planned.stderr);
      });

      it("grants only roles that it has made, with ids that Google takes", () => {
        const { site, writes, sent } = stack();
        const roles = new Map<string, string[]>();
        for (const { roleId, role } of sent("/roles")) {
          assert.match(roleId, /^[\w.]{3,64}$/);
          roles.set(`projects/my-project/roles/${roleId}`, role.includedPermissions);
        }
        const { bindings } = writes.findLast(({ api, body }) => api === "resource_manager" && body.policy).body.policy;
        const member = `serviceAccount:${accountEmail("my-project", site.cluster, "create")}`;
        const held = bindings.filter(({ members, condition }) => members.includes(member) && !condition);
        assert.deepEqual(held.flatMap(({ role }) => roles.get(role)).sort(), GRANTS.create.project.toSorted());
      });

      it("sends each trigger to its function's URL, and waits for as long as the function may take", () => {
        const { site, writes, sent } = stack();
        const [job] = sent("/jobs");
        const urls = [job.httpTarget.uri, ...writes.flatMap(({ body }) => body.pushConfig?.pushEndpoint ?? [])];
        assert.deepEqual(
          urls.sort(),
          FUNCTIONS.map(({ name }) => `https://slurmburst-${site.cluster}-${name}.run.invalid`).sort(),
        );
        for (const { serviceConfig } of sent("/functions"))
          assert.ok(serviceConfig.timeoutSeconds <= parseInt(job.attemptDeadline));
      });

      it("uploads the configuration and the boot script as they are", () => {
        const { site, sent } = stack();
        const contentOf = (object) =>
          sent(`b/${site.bucket}/o`).find(({ name }) => name === site.prefix + object).content;
        assert.equal(contentOf("config.yaml"), site.configFiles[0].text);
        assert.equal(contentOf("boot/boot.sh"), read("scripts/node/boot.sh"));
      });
    });
  }

  it("puts the nodes and the controller in the subnetwork that it makes", () => {
    const [{ name }] = documented.sent("/regions/us-central1/subnetworks");
    for (const { networkInterfaces } of [documented.template("cpu"), ...documented.sent("/instances")])
      assert.match(
        networkInterfaces[0].subnetwork,
        new RegExp(`projects/my-project/regions/us-central1/subnetworks/${name}$`),
      );
    assert.match(full.template("spot").networkInterfaces[0].subnetwork, /my-project\/regions\/europe-west4\//);
  });

  it("gives each series a disk that it takes", () => {
    const typesOf = ({ disks }) => disks.map(({ initializeParams }) => initializeParams.diskType);
    assert.deepEqual(typesOf(full.template("spot")), ["hyperdisk-balanced"]);
    assert.deepEqual(typesOf(full.template("gpu")), ["pd-ssd", "local-ssd", "pd-balanced"]);
    assert.match(full.sent("/disks")[0].type, /\/hyperdisk-balanced$/);
    assert.match(documented.sent("/disks")[0].type, /\/pd-balanced$/);
  });

  it("attaches a state disk that has a snapshot schedule, and only where one is asked for", () => {
    const disk = full.sent("/disks").find(({ name }) => name.endsWith("-state"));
    assert.deepEqual([Number(disk.sizeGb), disk.sourceImage], [500, undefined]);
    const attached = full.sent("/instances").find(({ name }) => name.endsWith("-controller")).disks[1];
    assert.deepEqual([attached.deviceName, Boolean(attached.autoDelete)], ["slurmburst-state", false]);
    assert.ok(attached.source.endsWith(`/zones/us-central1-a/disks/${disk.name}`));
    const [schedule] = full.sent("/regions/us-central1/resourcePolicies");
    assert.deepEqual(schedule.snapshotSchedulePolicy.retentionPolicy, {
      maxRetentionDays: 30,
      onSourceDiskDelete: "KEEP_AUTO_SNAPSHOTS",
    });
    const [{ resourcePolicies }] = full.sent(`/disks/${disk.name}/addResourcePolicies`);
    assert.ok(resourcePolicies[0].endsWith(`/regions/us-central1/resourcePolicies/${schedule.name}`));
    assert.deepEqual([documented.sent("/disks").length, documented.sent("/resourcePolicies")], [1, []]);
  });

  it("lets only the controller read the database's password", () => {
    const { bindings } = full.sent("projects/other-project/secrets/slurm-db:setIamPolicy").at(-1).policy;
    const members = [`serviceAccount:${accountEmail("my-project", full.site.cluster, "controller")}`];
    assert.deepEqual(bindings, [{ role: "roles/secretmanager.secretAccessor", members }]);
  });

  it("shields the controller and the nodes that ask for it", () => {
    const shields = { enableSecureBoot: true, enableVtpm: true, enableIntegrityMonitoring: true };
    assert.deepEqual(full.sent("/instances")[0].shieldedInstanceConfig, shields);
    assert.deepEqual(full.template("wide").shieldedInstanceConfig, { ...shields, enableSecureBoot: false });
  });

  it("makes login nodes under an account of their own, with OS Login and the boot script", () => {
    const { cluster } = full.site;
    const logins = full.sent("/zones/europe-west4-a/instances");
    assert.deepEqual(logins.map(({ name }) => name).sort(), [`${cluster}-login0`, `${cluster}-login1`]);
    assert.partialDeepStrictEqual(logins[0], {
      labels: { slurm_cluster_name: cluster, slurm_instance_role: "login", team: "physics" },
      serviceAccounts: [{ email: accountEmail("my-project", cluster, "login") }],
      shieldedInstanceConfig: { enableSecureBoot: true },
      disks: [{ autoDelete: true, initializeParams: { diskSizeGb: "80" } }],
    });
    assert.match(logins[0].disks[0].initializeParams.diskType, /hyperdisk-balanced$/);
    assert.match(logins[0].networkInterfaces[0].subnetwork, /regions\/europe-west4\/subnetworks\//);
    const items = Object.fromEntries(logins[0].metadata.items.map(({ key, value }) => [key, value]));
    assert.deepEqual([items["enable-oslogin"], items.motd], ["TRUE", "${HOME} stays text"]);
    assert.equal(items["startup-script"].replace("set -- login\n", ""), read("scripts/node/boot.sh"));
    assert.match(items["slurmburst-settings"], /\tfiler:\/archive\t/);
  });

  it("sends Spot, GPUs, metadata, tags and networks as configured", () => {
    assert.partialDeepStrictEqual(full.template("spot"), {
      scheduling: { provisioningModel: "SPOT", automaticRestart: false },
      advancedMachineFeatures: { threadsPerCore: 1 },
      labels: { team: "physics" },
      serviceAccounts: [{ email: "own-nodes@my-project.iam.gserviceaccount.com" }],
    });
    assert.partialDeepStrictEqual(full.template("gpu"), {
      guestAccelerators: [{ acceleratorType: "nvidia-tesla-t4", acceleratorCount: 2 }],
      scheduling: { onHostMaintenance: "TERMINATE" },
    });
    const second = {
      subnetwork: "projects/host-project/regions/us-central1/subnetworks/second",
      nicType: "GVNIC",
      queueCount: 4,
      stackType: "IPV4_IPV6",
      accessConfigs: [{ networkTier: "STANDARD" }],
      ipv6AccessConfigs: [{ networkTier: "PREMIUM" }],
      aliasIpRanges: [{ ipCidrRange: "/24", subnetworkRangeName: "pods" }],
    };
    assert.partialDeepStrictEqual(full.template("wide"), {
      metadata: { items: [{ key: "motd", value: full.site.config.nodeset.wide.metadata.motd }] },
      tags: { items: ["training"] },
      networkPerformanceConfig: { totalEgressBandwidthTier: "TIER_1" },
      networkInterfaces: [{ nicType: "GVNIC" }, second],
    });
    assert.equal(full.sent("/instanceTemplates").length, 3);
  });

  it("stores each key byte for byte, and follows the other stack settings", () => {
    const { sent, writes } = full;
    const keys = ["munge", "slurm"].map((kind) => sent(`-${kind}-key:addVersion`)[0].payload.data);
    assert.deepEqual(keys, [EVERY_SETTING.mungeKey, EVERY_SETTING.slurmKey]);
    const readers = sent("-slurm-key:setIamPolicy").at(-1).policy.bindings[0].members;
    assert.deepEqual([readers.length, readers.includes(EVERY_SETTING.controllerMembers[0])], [5, true]);
    assert.equal(
      sent(`projects/other-project/serviceAccounts/${EVERY_SETTING.templateAccounts[0]}:setIamPolicy`).length,
      1,
    );
    const warm = sent("/functions").filter(({ serviceConfig }) => serviceConfig.minInstanceCount === 2);
    assert.deepEqual(
      warm.map(({ buildConfig }) => buildConfig.entryPoint),
      ["create"],
    );
    const channels = sent("/alertPolicies").map(({ notificationChannels }) => notificationChannels);
    assert.deepEqual(channels, Array(9).fill(EVERY_SETTING.notificationChannels));
    assert.ok(sent("/o").some(({ name }) => name.endsWith("/slurm-compute-script-hello_sh")));
    assert.ok(writes.some(({ body }) => body.serviceIds?.includes("tpu.googleapis.com")));
    const buckets = [documented, full].map((stack) => stack.writes.filter(({ name }) => name === "b").length);
    assert.deepEqual(buckets, [1, 0]);
  });
});
