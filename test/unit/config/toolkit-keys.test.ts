import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { cautionsOf } from "../../../shared/core/config/cautions.ts";
import { HARMLESS_KEYS } from "../../../shared/core/config/harmless-keys.ts";
import { MODULE_INPUTS } from "../../../shared/core/config/module-inputs.ts";
import { parseConfig } from "../../../shared/core/config/reading/parse.ts";
import { configSchema } from "../../../shared/core/config/schema/config-schema.ts";
import { nodeSettings } from "../../../shared/core/formats/node-settings.ts";

const CHECKOUT = join(import.meta.dirname, "../../..");

/** A folder as Terraform lays it out, with these keys added to its files. */
function load({ top = {}, cpu = {}, tpu = {}, partition = {} } = {}) {
  const files = {
    "config.yaml": { slurm_cluster_name: "lab", ...top },
    "nodeset_configs/cpu.yaml": { instance_template: "t", region: "us-east1", node_count_dynamic_max: 2, ...cpu },
    "nodeset_tpu_configs/tpu.yaml": { zone: "us-east1-b", node_type: "v3-8", node_count_dynamic_max: 1, ...tpu },
    "partition_configs/batch.yaml": { partition_nodeset: ["cpu"], ...partition },
  };
  const loaded = parseConfig(Object.entries(files).map(([name, keys]) => ({ name, text: JSON.stringify(keys) })));
  return { ...loaded, faults: loaded.config.faults ?? [] };
}

const MOUNT = { server_ip: "10.0.0.9", remote_mount: "/data", local_mount: "/data" };
const CONTROLLER = { zone: "us-east1-b" };

describe("the keys that Cluster Toolkit writes", () => {
  it("load without a caution where they are harmless, and leave the version as it is", () => {
    const top = {
      slurm_conf_tpl: "include cloud.conf\n",
      cloudsql_secret: "projects/p/secrets/s/versions/1",
      enable_bigquery_load: true,
      cluster_id: "5f1c",
      controller_state_disk: { device_name: "save" },
      backup_controller_key_timeout: 300,
      output_dir: "/etc/slurm",
      prolog_scripts_md5: ["9a"],
    };
    const { unused, cautions, version } = load({ top });
    assert.deepEqual([unused, cautions, version], [Object.keys(top), [], load().version]);
    const network_storage = [{ ...MOUNT, client_install_runner: null, mount_runner: { type: "shell" } }];
    assert.deepEqual(load({ cpu: { network_storage } }).cautions, []);
  });

  it("get a caution for a DAOS mount, whose scripts do not run", () => {
    const network_storage = [{ ...MOUNT, fs_type: "daos", mount_runner: { type: "shell" } }, MOUNT];
    for (const given of [{ top: { network_storage } }, { cpu: { network_storage } }]) {
      const cautions = cautionsOf(load(given).config);
      assert.equal(cautions.length, 1);
      assert.match(cautions[0], /network_storage: .* DAOS.* custom script/);
    }
  });

  it("may give the same instance properties twice", () => {
    const properties = { minCpuPlatform: "Intel Ice Lake", canIpForward: true, scheduling: { minNodeCpus: 4 } };
    const instance_properties_json = JSON.stringify(properties);
    const { scheduling, ...rest } = properties;
    const both = load({ cpu: { instance_properties: { scheduling, ...rest }, instance_properties_json } });
    assert.equal(both.version, load({ cpu: { instance_properties_json } }).version);
    assert.throws(
      () => load({ cpu: { instance_properties: rest, instance_properties_json } }),
      /cpu.yaml: nodeset.cpu.instance_properties: .* differs/,
    );
  });

  it("may give a run limit of two weeks only where flex-start is off", () => {
    const flex = (enabled) => ({ cpu: { dws_flex: { enabled, max_run_duration: 1_209_600 } } });
    assert.equal(load(flex(false)).config.nodeset.cpu.dws_flex.enabled, false);
    for (const enabled of [true, null]) assert.throws(() => load(flex(enabled)), /max_run_duration/);
  });

  for (const [backup, servers] of [
    [{ slurm_backup_controller_name: null, slurm_backup_controller_ip: false }, "one:6818"],
    [{ slurm_backup_controller_ip: "10.0.0.2", slurm_control_addr: "10.0.0.2" }, "10.0.0.2:6818"],
    [{ slurm_backup_controller_name: "two" }, "one:6818,two:6818"],
    [{ slurm_backup_controller_name: "two", slurm_backup_controller_ip: "10.0.0.3" }, "one:6818,10.0.0.3:6818"],
  ] as const) {
    it(`send a node to ${servers} for its configuration`, () => {
      const { config } = load({ top: { slurm_control_host: "one", slurm_control_host_port: "6818", ...backup } });
      assert.ok(nodeSettings(config, config.nodeset.cpu).includes(`\nconf-server\t${servers}\n`));
    });
  }

  const backup = { slurm_backup_controller_name: "two" };
  const filer = (local_mount) => ({ server_ip: "filer", remote_mount: local_mount, local_mount });
  for (const [top, mounted] of [
    [{}, []],
    [backup, ["/home and /opt/apps", "the key"]],
    [{ ...backup, munge_secret: "key", network_storage: [filer("/home")] }, ["/opt/apps"]],
    [{ ...backup, disable_default_mounts: true, munge_mount: { server_ip: "filer" } }, []],
  ] as const) {
    it(`warn of what a takeover would take from nodes: ${JSON.stringify(top)}`, () => {
      const cautions = cautionsOf(load({ top }).config);
      assert.deepEqual(
        cautions.flatMap((text) => /nodes mount (.*) from the primary/.exec(text)?.[1] ?? []),
        mounted,
      );
    });
  }

  it("take enable_backup_controller only beside the backup's name", () => {
    assert.equal(load({ top: { ...backup, enable_backup_controller: true } }).config.faults, undefined);
    assert.match(
      JSON.stringify(load({ top: { enable_backup_controller: true } }).config.faults),
      /Name your own in slurm_backup_controller_name/,
    );
  });
});

describe("a key that would be ignored, and matters", () => {
  const bucket = { fs_type: "gcsfuse", server_ip: "keys", remote_mount: "lab" };
  for (const [given, message, stopped] of [
    [{ top: { controller_network_attachment: "a" } }, /^config.yaml: controller_network_attachment: .*controller_addr/],
    [{ top: { controller: CONTROLLER, slurm_conf_tpl: "x" } }, /^config.yaml: slurm_conf_tpl: .* Set it up on/],
    [{ top: { munge_mount: bucket } }, /^config.yaml: munge_mount.server_ip: .*only_dir/],
    [{ top: { enable_slurm_auth: true, slurm_key_mount: bucket } }, /^config.yaml: slurm_key_mount.server_ip: /],
    [{ top: { enable_default_mounts: false } }, /Use disable_default_mounts/],
    [{ top: { enable_shielded_vm: true } }, /enable_shielded_vm: .* Move it into a nodeset/],
    [{ top: { slurm_backup_controller_ip: ["10.0.0.3"] } }, /slurm_backup_controller_ip: a list is not valid/],
    [{ partition: { network_storage: [MOUNT] } }, /^partition_configs\/batch.yaml: .* Move it into a nodeset/],
    [{ partition: { exclusive: true } }, /Use enable_job_exclusive/],
    [{ partition: { suspend_time: 0 } }, /Use SuspendTime in partition_conf/],
    [{ partition: { slurm_backup_controller_name: "two" } }, /Move it to the top level/],
    [{ cpu: { disk_encryption_key: "k" } }, /^nodeset_configs\/cpu.yaml: .*disk_encryption_key: .*template/, "cpu"],
    [{ cpu: { gke_nodepool: "pool" } }, /^nodeset_configs\/cpu.yaml: .*gke_nodepool: .* with a nodeset_dyn/, "cpu"],
    [{ partition: { power_down_on_idle: true } }, /Use PowerDownOnIdle in partition_conf/],
    [{ cpu: { disk_auto_delete: false } }, /disk_auto_delete: /, "cpu"],
    [{ cpu: { enable_oslogin: false } }, /enable-oslogin in metadata/, "cpu"],
    [{ cpu: { startup_script: [{ content: "reboot" }] } }, /custom script/, "cpu"],
    [{ cpu: { spot_instance_config: { termination_action: "STOP" } } }, /instance template/, "cpu"],
    [{ tpu: { service_account_email: "a@b" } }, /^nodeset_tpu_configs\/tpu.yaml: .* Use service_account/, "tpu"],
  ] as const) {
    it(`is a fault that stops ${stopped ?? "nothing"}: ${JSON.stringify(given)}`, () => {
      const { faults } = load(given);
      assert.deepEqual(
        faults.map(({ nodeset }) => nodeset),
        [stopped],
      );
      assert.match(faults[0].text, message);
    });
  }

  it("is none once its cure is followed", () => {
    for (const top of [
      { controller_network_attachment: "a", slurm_control_addr: "10.0.0.2" },
      { controller: CONTROLLER, cloudsql_secret: null, enable_bigquery_load: false },
      { munge_mount: { fs_type: "gcsfuse", remote_mount: "keys", mount_options: "only_dir=lab" } },
      { munge_mount: bucket, munge_secret: "key" },
    ]) {
      assert.deepEqual(load({ top }).faults, []);
    }
  });

  it("is none at Toolkit's default, which gets a caution only where slurmburst's differs", () => {
    const cpu = {
      allow_automatic_updates: true,
      disk_auto_delete: true,
      disk_labels: {},
      disk_encryption_key: null,
      can_ip_forward: false,
      enable_public_ips: false,
      service_account_scopes: ["https://www.googleapis.com/auth/cloud-platform"],
      spot_instance_config: { termination_action: null },
      startup_script: "# no-op",
      enable_oslogin: true,
      on_host_maintenance: "TERMINATE",
    };
    const partition = {
      is_default: false,
      suspend_time: 300,
      resume_timeout: null,
      network_storage: [],
      power_down_on_idle: false,
    };
    const { faults, cautions } = load({ top: { enable_default_mounts: true }, cpu, partition });
    assert.deepEqual(faults, []);
    assert.deepEqual(
      cautions.map((caution) => caution.split(":")[0]),
      ["nodeset.cpu.enable_oslogin", "nodeset.cpu.on_host_maintenance"],
    );
  });
});

describe("an unknown key", () => {
  for (const [given, caution] of [
    [{ cpu: { colour: "red" } }, /^nodeset.cpu.colour: unknown key, .* Remove it/],
    [{ cpu: { reservation: "r" } }, /^nodeset.cpu.reservation: .* Did you mean reservation_name\?/],
    [{ cpu: { max_node_count: 3 } }, /Did you mean node_count_dynamic_max\?/],
    [{ cpu: { maintenance_intervention: "x" } }, /Did you mean maintenance_interval\?/],
    [{ cpu: { network_storage: [{ ...MOUNT, options: "ro" }] } }, /network_storage\[0\].options: .*mount_options\?/],
    [{ tpu: { runtime: "v2" } }, /^nodeset_tpu.tpu.runtime: .* Did you mean runtime_version\?/],
    [{ partition: { cluster_id: "5f1c" } }, /^partitions.batch.cluster_id: unknown key/],
    [{ top: { slurm_backup_controler_name: "two" } }, /Did you mean slurm_backup_controller_name\?/],
  ] as const) {
    it(`loads with a caution: ${JSON.stringify(given)}`, () => {
      const { cautions, unused, faults } = load(given);
      assert.deepEqual([cautions.length, unused.length, faults], [1, 1, []]);
      assert.match(cautions[0], caution);
    });
  }

  it("gets no caution where it only holds anchors", () => {
    assert.deepEqual(load({ top: { "x-defaults": { spot: true } } }).cautions, []);
  });
});

describe("a refusal in a folder", () => {
  for (const [behaviour, given, message] of [
    ["names the main file for a wrong section of it", { top: { nodeset: "cpu" } }, /\n {2}config.yaml: nodeset: "cpu"/],
    ["gives the name that a nodeset has in its file", { cpu: { nodeset_name: "big" } }, /"cpu". Did you mean big\?/],
    ["suggests no key that is refused too", { cpu: { preemptable: true } }, /preemptable: .* Use spot\.$/],
  ] as const) {
    it(behaviour, () => assert.throws(() => load(given), message));
  }
});

describe("the lists of keys", () => {
  it("are all in the manual, and none is also in the schema", () => {
    const page = readFileSync(join(CHECKOUT, "docs/reference/toolkit-keys.md"), "utf8");
    const keys = [...[...HARMLESS_KEYS.values()].flat(), ...MODULE_INPUTS.flatMap((input) => input.keys)];
    assert.deepEqual(
      keys.filter((key) => !page.includes(`\`${key}\``)),
      [],
    );
    assert.deepEqual(
      HARMLESS_KEYS.get("").filter((key) => key in configSchema.shape),
      [],
    );
  });
});
