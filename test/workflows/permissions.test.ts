import assert from "node:assert/strict";
import { directCompute } from "../../emulator/compute/direct.ts";
import { directStateStore } from "../../emulator/firestore/direct.ts";
import { directBus, directInbox } from "../../emulator/pubsub/direct.ts";
import { directBlobs } from "../../emulator/storage/direct.ts";
import { replyFailure } from "../../shared/adapters/compute/transport/errors.ts";
import { accountEmail, GRANTS, IDENTITY_NAMES, OPEN_QUEUE } from "../../shared/core/deployment/identities.ts";
import { MINUTE, SECOND, startCluster } from "../support/virtual-cluster.ts";

const PLACE = { project: "demo", zone: "us-central1-a" };
const NODE_ACCOUNT = { email: accountEmail("demo", "lab", "node") };
/** Between them its parts call for every permission of a create. */
const FULL_TEMPLATE = {
  labels: { a: "b" },
  tags: { items: ["lab"] },
  metadata: { items: [{ key: "a", value: "b" }] },
  serviceAccounts: [NODE_ACCOUNT],
  resourcePolicies: ["near"],
  disks: [
    { boot: true, initializeParams: { sourceImage: "global/images/slurm", labels: { a: "b" } } },
    { source: "tools", mode: "READ_ONLY" },
    { source: "scratch" },
  ],
  networkInterfaces: [
    { subnetwork: "regions/us-central1/subnetworks/one", accessConfigs: [{}] },
    { network: "global/networks/two", accessConfigs: [{}] },
  ],
};

let cluster;

const call = (caller, method, params, body?) =>
  directCompute(cluster.compute, caller).call({ method, params: { ...PLACE, ...params }, body });
const create = (caller, name, template = {}) =>
  call(
    caller,
    "instances.bulkInsert",
    {},
    { perInstanceProperties: { [name]: {} }, sourceInstanceTemplate: cluster.compute.addTemplate(name, template) },
  );
const makePolicy = (caller) => call(caller, "resourcePolicies.insert", { region: "us-central1" }, { name: "own" });
const blobsOf = (caller) => directBlobs(cluster.storage, cluster.bucketPath, caller);

describe("the identities' permissions", () => {
  const CALLERS = [
    ...IDENTITY_NAMES.filter((name) => !["controller", "node", "login"].includes(name)),
    "hook",
    "agent",
  ];
  beforeEach(async () => {
    cluster = await startCluster();
  });

  it("let only create create, and only delete delete", async () => {
    const allowed = { create: [] as string[], delete: [] as string[] };
    for (const caller of CALLERS) {
      cluster.compute.addVm({ name: `old-${caller}`, zone: PLACE.zone });
      const replies = {
        create: await create(caller, `new-${caller}`),
        delete: await call(caller, "instances.delete", { instance: `old-${caller}` }),
      };
      for (const [verb, reply] of Object.entries(replies)) {
        if (reply.status === 200) allowed[verb].push(caller);
        else assert.match(replyFailure(reply, "write").message, new RegExp(`Required 'compute.instances.${verb}'`));
      }
    }
    assert.deepEqual(allowed, { create: ["create"], delete: ["delete"] });
  });

  it("give create, beyond the others' reads, nothing that a template cannot call for", async () => {
    cluster.compute.policies.add({ name: "near", region: "us-central1" });
    for (const permission of GRANTS.create.project.filter(
      (name) =>
        !GRANTS.slurmsync.project.includes(name) && !OPEN_QUEUE.includes(name as never) && !name.startsWith("tpu."),
    )) {
      cluster.iam.revoke("create", permission);
      const isForPolicy = permission === "compute.resourcePolicies.create";
      const reply = await (isForPolicy ? makePolicy("create") : create("create", "full", FULL_TEMPLATE));
      const { message } = replyFailure(reply, "write");
      assert.equal(message, `Required '${permission}' permission for 'projects/demo'`);
      cluster.iam.restore();
    }
    await create("create", "full", FULL_TEMPLATE);
    await cluster.until("the VM exists", () => cluster.compute.vms("full").length === 1);
  });

  it("fail a create in its operation when actAs is missing, and tell the job", async () => {
    cluster = await startCluster({ nodeset: { cpu: { service_account: NODE_ACCOUNT } } });
    cluster.iam.revoke("create", "iam.serviceAccounts.actAs");
    const id = cluster.submit();
    await cluster.until("the job is told", () =>
      /SERVICE_ACCOUNT_ACCESS_DENIED/.test(cluster.slurm.job(id).comment ?? ""),
    );
    assert.equal(cluster.calls("bulkInsert")[0].status, 200);
    assert.deepEqual(cluster.vms(), []);
  });

  it("let a VM whose service_account has scopes and no email run as the nodes' account", async () => {
    const scopes = ["https://www.googleapis.com/auth/devstorage.read_only"];
    cluster = await startCluster({ nodeset: { cpu: { service_account: { email: null, scopes } } } });
    await cluster.runJob();
    assert.deepEqual(cluster.vms()[0].properties.serviceAccounts, [{ email: NODE_ACCOUNT.email, scopes }]);
  });

  it("tell creating an object from replacing it, and keep each identity to its prefixes", async () => {
    assert.equal(await blobsOf("delete").write("consoles/cpu/a.txt", "first"), true);
    assert.equal(await blobsOf("delete").write("consoles/cpu/a.txt", "second", null), false);
    await assert.rejects(blobsOf("delete").write("consoles/cpu/a.txt", "second"), /storage.objects.delete/);
    for (const caller of CALLERS) {
      for (const name of ["config.yaml", "operator/controls.json", "boot/boot.sh"])
        await assert.rejects(blobsOf(caller).write(name, ""), { status: 403 }, `${caller} ${name}`);
    }
  });

  it("keep the controller out of Firestore and the commands topic, and the functions from its subscription", async () => {
    const { firestore, pubsub } = cluster;
    await assert.rejects(directStateStore(firestore, "agent").read(["a/b"]), { code: "PERMISSION_DENIED" });
    await assert.rejects(directStateStore(firestore, "create").list("a"), { code: "PERMISSION_DENIED" });
    await assert.rejects(directBus(pubsub, "demo", "lab", "hook").publish("commands", "x"), /PERMISSION_DENIED/);
    await assert.rejects(directInbox(pubsub, "demo", "lab", "create").pull(0), /PERMISSION_DENIED/);
  });

  it("mark a refusal as a defect unless a fault explains it", async () => {
    const defects = () => cluster.logs.filter(({ source, fields }) => source === "iam" && fields.isDefect);
    cluster.iam.revoke("slurmsync", "compute.instances.list");
    await cluster.run(2 * MINUTE);
    assert.ok(cluster.logs.some(({ source }) => source === "iam"));
    assert.deepEqual(defects(), []);
    await create("register", "stray");
    assert.equal(defects().length, 1);
    await assert.rejects(cluster.run(SECOND), /register lacks compute.instances.create/);
  });

  it("hold compute.instances.delete for delete, without which a VM stays and raises an alert", async () => {
    cluster.iam.revoke("delete", "compute.instances.delete");
    await cluster.runJob(1, { durationMs: MINUTE });
    await cluster.until("the alert comes", () => cluster.alerts("delete-refused").length > 0);
    assert.equal(cluster.vms().length, 1);
    cluster.iam.restore();
    await cluster.untilNoVm();
  });

  for (const [identity, permission] of [
    ["create", "compute.disks.create"],
    ["create", "datastore.entities.update"],
    ["create", "storage.objects.get"],
  ]) {
    it(`hold ${permission} for ${identity}, without which no job runs`, async () => {
      cluster.iam.revoke(identity, permission);
      const id = cluster.submit(2);
      await cluster.run(3 * MINUTE);
      assert.ok(cluster.logs.some(({ source, fields }) => source === "iam" && fields.error.includes(permission)));
      assert.notEqual(cluster.slurm.job(id).state, "RUNNING");
    });
  }
});
