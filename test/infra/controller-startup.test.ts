import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

const SCRIPT = resolve(import.meta.dirname, "../../infra/controller/startup.sh");

describe("the controller's startup script", () => {
  let dir;
  beforeEach(() => (dir = mkdtempSync(join(tmpdir(), "startup-"))));
  afterEach(() => rmSync(dir, { recursive: true }));

  const put = (name, text) => writeFileSync(join(dir, name), text);
  const read = (name) => readFileSync(join(dir, name), "utf8");
  /** By default, the steps of a boot that touch slurm.conf. Read in, the script only defines its functions. */
  function boot(steps = "write_slurm_conf; include_cloud_conf") {
    const names = [...readFileSync(SCRIPT, "utf8").matchAll(/\$\{(\w+):\?\}/g)].map(([, name]) => [name, "x"]);
    const env = { ...Object.fromEntries(names), PATH: process.env.PATH, CLUSTER: "lab" };
    const script = `source "$1"; PREFIX=$2 SLURM_CONF=$2/slurm.conf; ${steps}`;
    execFileSync("bash", ["--norc", "-c", script, "test", SCRIPT, dir], { env });
  }

  it("gives the command the universe domain and slurm.conf where the caller's environment has none, as under sudo", () => {
    mkdirSync(join(dir, "node/bin"), { recursive: true });
    const standIn = '#!/bin/sh\necho "$SLURMBURST_UNIVERSE_DOMAIN $SLURM_CONF $2"';
    writeFileSync(join(dir, "node/bin/node"), standIn, { mode: 0o755 });
    boot('UNIVERSE_DOMAIN=lab.invalid; print_launcher >"$PREFIX/launcher"');
    const passed = (env) => execFileSync("/bin/sh", [join(dir, "launcher"), "status"], { env, encoding: "utf8" });
    assert.equal(passed({}), `lab.invalid ${dir}/slurm.conf status\n`);
    assert.equal(
      passed({ SLURMBURST_UNIVERSE_DOMAIN: "own.invalid", SLURM_CONF: "/own" }),
      "own.invalid /own status\n",
    );
  });

  it("replaces the image's slurm.conf, and includes cloud.conf once that exists", () => {
    put("slurm.conf", "ClusterName=cluster\n");
    boot();
    assert.match(read("slurm.conf"), /^ClusterName=lab\n[^]*CR_Core_Memory\n$/);
    put("cloud.conf", "");
    boot();
    boot();
    assert.match(read("slurm.conf"), /CR_Core_Memory\ninclude cloud.conf\n$/);
  });

  it("leaves the administrator's files alone at later boots, however they were rearranged", () => {
    put("cloud.conf", "");
    boot();
    for (const text of ["include site.conf\n", `clustername=lab # ours\nInclude ${dir}/cloud.conf\n`]) {
      for (const name of ["slurm.conf", "gres.conf"]) put(name, text);
      boot();
      assert.deepEqual([read("slurm.conf"), read("gres.conf")], [text, text]);
    }
  });

  it("leaves alone the edited slurm.conf of a controller that an earlier release set up", () => {
    const text = "clustername = lab # ours\n  Include /etc/slurm/cloud.conf\n";
    put("cloud.conf", "");
    put("slurm.conf", text);
    boot();
    assert.equal(read("slurm.conf"), text);
  });
});
