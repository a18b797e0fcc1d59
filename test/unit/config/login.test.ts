import assert from "node:assert/strict";
import { cautionsOf } from "../../../shared/core/config/cautions.ts";
import { loginFaults, loginNames } from "../../../shared/core/config/login.ts";
import { parseConfig } from "../../../shared/core/config/reading/parse.ts";
import { writtenForm } from "../../../shared/core/config/reading/written-form.ts";
import { loginSettings, nodeSettings } from "../../../shared/core/formats/node-settings.ts";
import { findNode } from "../../../shared/core/slurm/names.ts";

const controller = { zone: "us-central1-a" };
const NODES = { machine_type: "n2-standard-4", region: "us-central1", node_count_dynamic_max: 4 };
const load = (settings) =>
  parseConfig([{ name: "config.yaml", text: JSON.stringify({ slurm_cluster_name: "lab", ...settings }) }]);

describe("the login block", () => {
  it("makes one VM beside the controller, and loads again as it is shown", () => {
    const { config, version } = load({ controller, login: {} });
    assert.partialDeepStrictEqual(config.login, { zone: "us-central1-a", subnetwork: "slurmburst-lab" });
    assert.deepEqual(loginNames(config), ["lab-login0"]);
    assert.equal(load(writtenForm(config)).version, version);
  });

  it("gives its VMs names that no node has, even in a nodeset named login", () => {
    const { config } = load({ controller, login: { count: 2 }, nodeset: { login: NODES } });
    assert.ok(findNode(config, "lab-login-0"));
    assert.deepEqual(
      loginNames(config).map((name) => findNode(config, name)),
      [undefined, undefined],
    );
  });

  for (const [top, pattern] of [
    [{ login: { subnetwork: "own" } }, /login\.zone: it is missing/],
    [{ login: { zone: "us-central1-a" } }, /login\.subnetwork: it is missing/],
    [{ controller, login: { zone: "europe-west4-a" } }, /europe-west4 has no range/],
    [{ controller, login: { count: "three" } }, /login\.count: "three" is not valid/],
    [{ controller, login: true }, /login: "true" is not valid/],
    [{ controller, login: { num_instances: 2 } }, /login\.num_instances: unknown key. Use count,/],
    [{ controller, login: { enable_login_public_ips: true } }, /login\.enable_login_public_ips: unknown key/],
    [{ controller, login: { metadata: { "enable-oslogin": "FALSE" } } }, /their ids must be the same/],
    [{ controller, login: { metadata: { "startup-script": "true" } } }, /would replace the script/],
  ] as const) {
    it(`has a fault with ${JSON.stringify(top.login)}`, () => {
      const faults = loginFaults(load(top).config);
      assert.equal(faults.length, 1, faults.join("\n"));
      assert.match(faults[0], pattern);
    });
  }

  it("refuses Toolkit's groups beside it, and Toolkit's inputs anywhere", () => {
    const login_groups = { a: { group_name: "a" } };
    assert.equal(load({ login_groups }).config.faults, undefined);
    for (const top of [{ login: {}, login_groups }, { login_nodes: [{ a: "b" }] }, { login_startup_script: "true" }]) {
      assert.match(load({ controller, ...top }).config.faults[0].text, new RegExp(`: ${Object.keys(top).at(-1)}: `));
    }
  });

  it("is needed for Toolkit's time limit to count, or to change the version", () => {
    const { version, unused } = load({ login_startup_scripts_timeout: 7 });
    assert.deepEqual([version, unused], [load({}).version, ["login_startup_scripts_timeout"]]);
  });

  it("gets the login mounts and time limit, and compute nodes get neither", () => {
    const { config, unused } = load({
      controller,
      login: {},
      nodeset: { cpu: NODES },
      network_storage: [{ server_ip: "all", remote_mount: "/a", local_mount: "/data" }],
      login_network_storage: [
        { server_ip: "own", remote_mount: "/b", local_mount: "/data" },
        { remote_mount: "/c", local_mount: "c" },
      ],
      login_startup_scripts_timeout: 7,
    });
    assert.deepEqual(unused, []);
    assert.match(loginSettings(config), /\town:\/b\t\/data\t[^]*\t\/home\t[^]*\nscripts-timeout\t7\n/);
    assert.doesNotMatch(loginSettings(config), /all:/);
    assert.doesNotMatch(nodeSettings(config, config.nodeset.cpu), /own:|timeout\t7/);
    assert.match(cautionsOf(config).join(), /^login_network_storage: .* "c"/);
  });
});
