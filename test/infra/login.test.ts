import assert from "node:assert/strict";
import { isOurs } from "../../shared/adapters/compute/instances.ts";
import { FIRST_IMAGE } from "../../shared/core/machines/images.ts";
import { deploy, labSite, reconfigured } from "./mocks.ts";

const controller = { zone: "us-central1-a" };
const deployed = async (settings) => deploy(reconfigured(await labSite(), settings));
const isLogin = ({ name }) => /login/.test(name);

describe("the deployment's login nodes", function () {
  this.timeout(120_000);

  it("add their own resources, and change no other but the configuration", async () => {
    const [before, after] = [await deployed({ controller }), await deployed({ controller, login: { count: 2 } })];
    const others = (resources) =>
      Object.fromEntries(resources.filter(({ name }) => name !== "c-munge-key").map((it) => [it.name, it.inputs]));
    assert.deepEqual(others(after.resources.filter((it) => !isLogin(it))), others(before.resources));
  });

  it("come after the controller, on its nodes' image, and are no compute nodes by labels or by name", async () => {
    const made = await deployed({ controller, login: {} });
    const { inputs: vm, after } = made.resources.find(({ name }) => name === "c-login-0") ?? assert.fail();
    assert.ok(after.includes("c-controller"));
    assert.equal(vm.bootDisk.initializeParams.image, made.of("compute.InstanceTemplate")[0].disks[0].sourceImage);
    assert.equal(isOurs(vm, "lab"), false);
    const [, passed = ""] = /resourceName=~"(.*)"/.exec(made.of("logging.ProjectSink")[0].filter) ?? [];
    assert.match("/instances/lab-cpu-0", new RegExp(passed));
    assert.doesNotMatch(`/instances/${vm.name}`, new RegExp(passed));
  });

  it("join a site's own network beside its own controller, and leave OS Login to the project", async () => {
    const subnetwork = "projects/host/regions/us-central1/subnetworks/shared";
    const [vm] = (await deployed({ login: { zone: "us-central1-b", subnetwork } })).of("compute.Instance");
    assert.deepEqual(
      [vm.networkInterfaces, vm.bootDisk.initializeParams.image, vm.metadata["enable-oslogin"]],
      [[{ subnetwork }], FIRST_IMAGE.link, undefined],
    );
  });

  it("are replaced for another image only if it is named, and never for a family", async () => {
    const ignoredWith = async (image) =>
      (await deployed({ controller, login: { image } })).resources.find(({ name }) => name === "c-login-0")?.ignored;
    assert.deepEqual(await ignoredWith("projects/demo/global/images/ours-7"), []);
    for (const image of ["projects/demo/global/images/family/ours", undefined])
      assert.deepEqual(await ignoredWith(image), ["bootDisk.initializeParams.image"]);
  });

  it("are not deployed from a block with an error, whose default would delete some", async () => {
    await assert.rejects(deployed({ controller, login: { count: "thre" } }), /login\.count: "thre" is not valid/);
  });
});
