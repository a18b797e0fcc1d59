import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ComputeModel } from "../../emulator/compute/model.ts";
import { serveCompute } from "../../emulator/compute/server.ts";
import { QUICK_TIMINGS } from "../../emulator/compute/settings.ts";
import { FirestoreModel } from "../../emulator/firestore/model.ts";
import { serveFirestore } from "../../emulator/firestore/server.ts";
import { PubSubModel } from "../../emulator/pubsub/model.ts";
import { servePubSub } from "../../emulator/pubsub/server.ts";
import { StorageModel } from "../../emulator/storage/model.ts";
import { serveStorage } from "../../emulator/storage/server.ts";
import { realTimeline } from "../../emulator/timeline.ts";
import { engineIn, PULUMI } from "./engine.ts";
import { CPU, configText } from "./mocks.ts";

const CONTROLLER = { controller: { zone: "us-central1-a" } };
type Change = { verb: string; type: string; name: string; inputs };
const verbsOf = (changes: Change[]) => changes.map(({ verb, name }) => `${verb} ${name.replace("cluster-", "")}`);
const isOf = (kind: string) => (change) => change.type.endsWith(`:${kind}`);

(existsSync(PULUMI) ? describe : describe.skip)(
  "the project on Pulumi's engine, with a stand-in provider",
  function () {
    this.timeout(300_000);
    const compute = new ComputeModel(realTimeline, { project: "demo", timings: QUICK_TIMINGS });
    const storage = new StorageModel(realTimeline, { buckets: ["demo-slurm"] });
    const outbound: string[] = [];
    const proxy = createServer((socket) =>
      socket.once("data", (data) => socket.end(() => outbound.push(String(data)))),
    );
    let dir;
    let servers;
    let pulumi;
    let variables;
    /** The changes that made what the stack holds. */
    const made: Change[] = [];

    const configure = (settings) => writeFileSync(join(dir, "config.yaml"), configText({ ...CONTROLLER, ...settings }));
    const up = (...flags) => pulumi("up", "--yes", "--skip-preview", ...flags);
    const destroy = () => pulumi("destroy", "--yes", "--skip-preview");

    async function succeeded(running) {
      const result = await running;
      assert.ok(result.isOk, result.output);
      return result;
    }

    async function upFailingAt(name: string) {
      variables.STAND_IN_FAILING = `cluster-${name}`;
      const result = await up().finally(() => delete variables.STAND_IN_FAILING);
      assert.equal(result.isOk, false, result.output);
      return result;
    }

    /** `change` gets the stack's state as text, and returns the new one. */
    async function changeState(change: (state: string) => string) {
      const file = join(dir, "state.json");
      await succeeded(pulumi("stack", "export", "--file", file));
      writeFileSync(file, change(readFileSync(file, "utf8")));
      await succeeded(pulumi("stack", "import", "--file", file));
    }

    before(async () => {
      dir = mkdtempSync(join(tmpdir(), "slurmburst-infra-"));
      servers = {
        COMPUTE: await serveCompute(compute),
        STORAGE: await serveStorage(storage),
        FIRESTORE: await serveFirestore(new FirestoreModel(realTimeline)),
        PUBSUB: await servePubSub(new PubSubModel(realTimeline)),
      };
      await once(proxy.listen(0, "127.0.0.1"), "listening");
      const endpoints = Object.keys(servers).map((name) => [`SLURMBURST_${name}_ENDPOINT`, servers[name].url]);
      variables = { ...Object.fromEntries(endpoints), SLURMBURST_ACCESS_TOKEN: "operator" };
      pulumi = engineIn(dir, `http://127.0.0.1:${Object(proxy.address()).port}`, variables);
      // Without a controller there is no tarball to build, which saves seconds.
      configure({ controller: null });
      await succeeded(pulumi("stack", "init"));
      await succeeded(pulumi("config", "set", "configFile", "../config.yaml"));
      await succeeded(pulumi("config", "set", "grantWaitSeconds", "1"));
    });

    after(async () => {
      proxy.close();
      await Promise.all(Object.keys(servers).map((name) => servers[name].close()));
      rmSync(dir, { recursive: true });
      assert.deepEqual(outbound, []);
    });

    it("previews the whole cluster, and makes nothing", async () => {
      const { output, changes } = await succeeded(pulumi("preview"));
      assert.match(output, /cluster-function-slurmsync +create/);
      assert.deepEqual(changes, []);
    });

    it("builds one function alone, and stops if that fails", async () => {
      configure({});
      const { output, changes } = await upFailingAt("function-create");
      assert.match(output, /Build failed/);
      assert.deepEqual(verbsOf(changes.filter(isOf("Function"))), ["create function-create"]);
      made.push(...changes.filter((change) => !isOf("Function")(change)));
      const { inputs } = changes.find(({ name }) => name === "cluster-object-config.yaml");
      storage.put(inputs.bucket, inputs.name, inputs.content.value);
    });

    it("builds the failed function anew the next time, and guards the VMs even if an alert then fails", async () => {
      const { changes } = await upFailingAt("alert-stale-sync");
      assert.deepEqual(verbsOf(changes.slice(0, 2)), ["delete function-create", "create function-create"]);
      made.push(...changes.slice(1));
      const { output } = await succeeded(pulumi("stack", "--show-urns"));
      assert.match(output, /VmGuard::cluster-early-vm-guard/);
    });

    it("finishes the third time, and has made each thing after what it needs", async () => {
      const { output, changes } = await succeeded(up());
      assert.ok(verbsOf(changes).includes("create alert-stale-sync"));
      assert.deepEqual(verbsOf(changes.filter((change) => !isOf("AlertPolicy")(change))), []);
      made.push(...changes);
      const order = ["Service", "Metric", "BucketIAMMember", "Function", "Subscription", "Instance", "AlertPolicy"];
      assert.ok(made.findLastIndex(isOf("Account")) < made.findIndex(isOf("BucketIAMMember")));
      for (const [at, kind] of order.slice(1).entries()) {
        const before = made.findLastIndex(isOf(`${order[at]}`));
        assert.ok(before >= 0 && before < made.findIndex(isOf(kind)), `${order[at]} comes before ${kind}`);
      }
      assert.match(output, /configLocation *: "gs:\/\/demo-slurm\/lab\/config.yaml"/);
    });

    it("changes nothing after that, also where the roles have the ids of release 0.1.0", async () => {
      await changeState((state) => {
        const released = state.replaceAll(/(slurmburst\.lab\.\w+)\.\d+/g, "$1");
        assert.notEqual(released, state);
        return released;
      });
      assert.deepEqual((await succeeded(up("--expect-no-changes"))).changes, []);
    });

    it("refuses auth/slurm for a controller that release 0.1.0 made, before any change", async () => {
      await changeState((state) =>
        JSON.stringify(JSON.parse(state), (key, value) => (key === "enable_slurm_auth" ? undefined : value)),
      );
      configure({ enable_slurm_auth: true });
      const { isOk, output, changes } = await up();
      assert.match(output, /enable_slurm_auth cannot change from false.* Remove it/);
      assert.deepEqual([isOk, changes], [false, []]);
    });

    it("refuses what would replace the controller's disk, before any change", async () => {
      configure({ slurm_control_host: "other", controller: { zone: "us-central1-a", disk_size_gb: 50 } });
      const { isOk, output, changes } = await up();
      assert.match(output, /slurm_control_host cannot change from lab-controller/);
      assert.match(output, /disk_size_gb cannot shrink from 100/);
      assert.deepEqual([isOk, changes], [false, []]);
    });

    it("refuses a function without a URL, and names a command that replaces it with its grant", async () => {
      // Release 0.1.0 leaves a failed function so, once a second run has taken it for mended.
      await changeState((state) => state.replace('"uri": "https://slurmburst-lab-delete.run.invalid"', '"uri": ""'));
      configure({});
      const { isOk, output, changes } = await up();
      assert.deepEqual([isOk, changes], [false, []]);
      const urn = /The function delete has no URL.*pulumi up --replace '(.*?)'/.exec(output)?.[1];
      assert.ok(urn, output);
      assert.deepEqual(verbsOf((await succeeded(up("--replace", urn))).changes), [
        "delete invoker-calls-delete",
        "delete function-delete",
        "create function-delete",
        "create invoker-calls-delete",
      ]);
    });

    it("changes only a nodeset's template and the configuration, and deletes the old template last", async () => {
      configure({ nodeset: { cpu: { ...CPU, machine_type: "n2-standard-8" } } });
      const { changes } = await succeeded(up());
      assert.deepEqual(
        changes.map(({ verb, inputs }) => [verb, inputs.machineType ?? inputs.name]),
        [
          ["create", "n2-standard-8"],
          ["update", "lab/config.yaml"],
          ["delete", "n2-standard-4"],
        ],
      );
    });

    it("adds a state disk without replacing anything, and refuses what would lose it", async () => {
      const withDisk = (state_disk) =>
        configure({
          nodeset: { cpu: { ...CPU, machine_type: "n2-standard-8" } },
          controller: { zone: "us-central1-a", state_disk },
        });
      withDisk(true);
      const { changes } = await succeeded(up());
      assert.deepEqual(verbsOf(changes.filter(({ verb }) => verb !== "update")).sort(), [
        "create state-disk",
        "create state-disk-snapshots",
        "create state-snapshots",
      ]);
      // The disk is left out, since the destroy must keep it.
      made.push(...changes.filter(({ name }) => name.endsWith("-snapshots")));
      withDisk(false);
      const refused = await up();
      assert.match(refused.output, /controller state_disk cannot change from true.* Put it back/);
      assert.deepEqual([refused.isOk, refused.changes], [false, []]);
    });

    it("refuses to rename the cluster, before any change", async () => {
      configure({ slurm_cluster_name: "other", controller: null });
      const { isOk, output, changes } = await up();
      assert.match(output, /slurm_cluster_name cannot change from lab/);
      assert.deepEqual([isOk, changes], [false, []]);
    });

    it("refuses a destroy while a VM is alive, and removes nothing", async () => {
      compute.addVm({ name: "lab-cpu-7", zone: "us-central1-a", cluster: "lab" });
      const { isOk, output, changes } = await destroy();
      assert.match(output, /It has VMs: lab-cpu-7\n.*slurmburst purge --config gs:\/\/demo-slurm\/lab\/config.yaml/);
      assert.deepEqual([isOk, changes, compute.vms().length], [false, [], 1]);
    });

    it("destroys all that it made but the state disk once the VM is gone, and leaves another cluster's VM", async () => {
      compute.faults.vanish("lab-cpu-7");
      compute.addVm({ name: "lab-b-cpu-0", zone: "us-central1-a", cluster: "lab-b" });
      while (compute.vms("lab-cpu-7").length > 0) await new Promise((resolve) => setTimeout(resolve, 50));
      const { changes } = await succeeded(destroy());
      const kinds = (list) => list.map(({ type }) => type).sort();
      assert.deepEqual(kinds(changes), kinds(made));
      assert.ok(changes.every(({ verb }) => verb === "delete"));
      assert.equal(compute.vms("lab-b-cpu-0").length, 1);
    });
  },
);
