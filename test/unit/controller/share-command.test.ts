import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { chmodSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { shareCommandStep } from "../../../scripts/agent/share-command.ts";
import { jsonLog } from "../../../shared/adapters/json-log.ts";
import { ownFile } from "../../../shared/adapters/own-files.ts";
import { testConfig } from "../../support/config.ts";

const controller = { zone: "us-central1-a" };

describe("the command on a login node", () => {
  let root, prefix, apps, logged;
  const put = (path, text) => {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text, { mode: 0o755 });
  };
  /** A release whose command prints its arguments. */
  function install(release, node = '#!/bin/sh\n[ "$1" = --version ] || exec sh "$@"') {
    put(join(prefix, "node/bin/node"), node);
    for (const folder of ["lib", "node/lib"]) put(join(prefix, folder, "version"), release);
    put(join(prefix, "bin/slurmburst"), `echo ${release} "$@"`);
    put(join(prefix, "installed-from"), release);
  }
  function startAgent(settings: object = { controller, login: {} }, node = join(prefix, "node/bin/node")) {
    const config = testConfig({ bucket_path: "gs://site/lab", ...settings });
    const log = jsonLog("agent", (line) => (logged += line));
    return shareCommandStep(() => config, log, { prefix, apps, node })();
  }
  function bootLogin() {
    const functions = String.raw`eval "$(sed '/^case /,$d' "$1")"; offer_why`;
    const env = { PATH: "/usr/bin:/bin", SLURMBURST_ROOT: root };
    execFileSync("bash", ["--norc", "-c", functions, "-", ownFile("scripts/node/boot.sh")], { env });
  }
  function run(...args) {
    const { status, stdout, stderr } = spawnSync(join(root, "usr/local/bin/slurmburst"), args, { encoding: "utf8" });
    return `${status} ${stdout}${stderr}`.trim();
  }

  beforeEach(() => {
    root = mkdtempSync(join(tmpdir(), "share command-"));
    [prefix, apps, logged] = [join(root, "opt/slurmburst"), join(root, "opt/apps"), ""];
    for (const folder of [apps, join(root, "usr/local/bin")]) mkdirSync(folder, { recursive: true, mode: 0o755 });
    install("one");
    bootLogin();
  });
  afterEach(() => rmSync(root, { recursive: true }));

  it("appears and follows an upgrade with no boot, and asks only Slurm", async () => {
    assert.match(run("why", "4"), /^1 slurmburst: the controller has not put the command into /);
    put(join(prefix, "other"), "the controller's own");
    await startAgent();
    assert.equal(run("why", "4"), "0 one why --slurm-only 4");
    install("two");
    await startAgent();
    assert.equal(run("--version"), "0 two --version");
    assert.deepEqual(readdirSync(apps), [".slurmburst"]);
    assert.deepEqual(readdirSync(join(apps, ".slurmburst")), ["bin", "installed-from", "lib", "node"]);
    for (const args of [[], ["status"], ["--config", "why", "purge"]])
      assert.match(run(...args), /^2 slurmburst: a login node has only 'slurmburst why JOBID'/);
  });

  it("is shared only by the stack's controller, and only for login nodes", async () => {
    await startAgent({ controller });
    await startAgent({ login: { zone: "us-central1-a", subnetwork: "own" } });
    await startAgent({ controller, login: {} }, "/usr/bin/node");
    assert.deepEqual([readdirSync(apps), logged], [[], ""]);
  });

  it("stays as it was when a copy fails", async () => {
    await startAgent();
    install("two");
    rmSync(join(prefix, "lib"), { recursive: true });
    await startAgent();
    assert.match(logged, /Cannot share the command.*cp: /);
    assert.deepEqual([run("--version"), readdirSync(apps)], ["0 one --version", [".slurmburst"]]);
  });

  it("is neither written nor run where users could swap it", async () => {
    await startAgent();
    chmodSync(apps, 0o775);
    assert.match(run("why", "4"), /^1 slurmburst: others than root may write to /);
    install("two");
    await startAgent();
    assert.match(logged, /Others than root may write to /);
    chmodSync(apps, 0o755);
    assert.equal(run("--version"), "0 one --version");
  });

  it("names the cause where the controller's Node does not run", async () => {
    install("one", "\x7fELF\0\0\0\0");
    await startAgent();
    assert.match(run("why", "4"), /^1 slurmburst: .* another CPU architecture/);
  });

  it("leaves a site's own command in its place", () => {
    rmSync(join(root, "usr/local/bin/slurmburst"));
    put(join(root, "usr/local/bin/slurmburst"), "#!/bin/sh\necho own");
    bootLogin();
    assert.equal(run("status"), "0 own");
  });
});
