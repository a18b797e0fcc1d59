import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { compileFunction } from "node:vm";
import { startupScript } from "../../infra/controller/startup.ts";
import { testConfig } from "../support/config.ts";
import { deploy, labSite, reconfigured } from "./mocks.ts";

const ZONE = { zone: "us-central1-a" };
const DATABASE = { host: "db.example.org", password_secret: "db" };

describe("the controller's accounting and state disk", function () {
  this.timeout(120_000);
  let site;
  let dir: string;
  before(async () => (site = await labSite()));
  beforeEach(() => (dir = mkdtempSync(join(tmpdir(), "startup-"))));
  afterEach(() => rmSync(dir, { recursive: true }));

  const withController = (settings: object) => reconfigured(site, { controller: { ...ZONE, ...settings } });
  const read = (name: string) => readFileSync(join(dir, name), "utf8");

  /** Runs `steps` with the real script's functions and settings, in a folder that stands for every place it writes. */
  function run(settings: object, steps: string) {
    const own = withController(settings);
    writeFileSync(join(dir, "startup.sh"), startupScript(own, own.config.controller));
    const places = "PREFIX=. UNITS=. STATE_DIR=. LOG_DIR=. SLURM_CONF=./slurm.conf";
    const stubs = 'sleep() { :; }; systemctl() { echo "$*" >>systemctl.log; }; fetch_google() { cp secret "$2"; }';
    const script = `source ./startup.sh; ${places}; ${stubs}; ${steps}`;
    return spawnSync("bash", ["--norc", "-c", script], { cwd: dir, env: { PATH: process.env.PATH }, encoding: "utf8" });
  }

  describe("in the configuration", () => {
    const load = (settings: object) => testConfig({ controller: { ...ZONE, ...settings } });

    it("are the same configuration when they are off as when they are not named", () => {
      assert.deepEqual(load({ accounting: false, state_disk: "off" }), load({}));
    });

    for (const [settings, message] of [
      [{ accounting: "mariadb" }, /controller.accounting: "mariadb" is not valid here. Write true, false or a mapping/],
      [{ accounting: { database: { host: "db" } } }, /password_secret: it is missing/],
      [{ accounting: { database: { ...DATABASE, password: "x" } } }, /database.password: unknown key/],
      [{ accounting: { database: { ...DATABASE, host: "db\nDebugLevel=9" } } }, /database.host: .* is not valid/],
      [{ accounting: { database: { ...DATABASE, host: "db:3306" } } }, /database.host: .* without a port/],
      [{ state_disk: { size_gb: 1 } }, /size_gb: .* is not valid/],
      [{ state_disk: { existing: "old", delete_at_destroy: true } }, /neither resizes nor deletes an existing disk/],
    ] as const) {
      it(`refuse ${JSON.stringify(settings)}`, () => assert.throws(() => load(settings), message));
    }
  });

  it("attaches an existing disk and its schedule, and makes none", async () => {
    const { of } = await deploy(withController({ state_disk: { existing: "kept" } }));
    assert.deepEqual(
      [
        of("compute.Disk").length,
        of("compute.DiskResourcePolicyAttachment")[0].disk,
        of("compute.Instance")[0].attachedDisks[0].source,
      ],
      [1, "kept", "projects/demo/zones/us-central1-a/disks/kept"],
    );
  });

  it("refuses an edit that would take the state disk from the controller, or delete it", async () => {
    const disks = { own: true, doomed: { delete_at_destroy: true }, a: { existing: "a" }, b: { existing: "b" } };
    const anchors = {};
    for (const [name, state_disk] of Object.entries(disks))
      anchors[name] = (await deploy(withController({ state_disk }))).resources.find(
        (it) => it.name === "c-anchor",
      )?.inputs;
    // The provider, as Pulumi stores it.
    const stored = Object({});
    compileFunction(Object(anchors).own.__provider, ["exports", "require"])(stored, createRequire(import.meta.url));
    const refused: string[] = [];
    for (const from of Object.keys(disks))
      for (const to of Object.keys(disks))
        if ((await stored.handler().check(anchors[from], anchors[to])).failures.length > 0)
          refused.push(`${from}>${to}`);
    assert.deepEqual(refused, ["doomed>a", "doomed>b", "a>own", "a>doomed", "b>own", "b>doomed"]);
  });

  it("refuses a password that slurmdbd.conf cannot hold, without printing it", () => {
    for (const password of ['hunter"2', "hunter\nDebugLevel=9", ""]) {
      writeFileSync(join(dir, "secret"), JSON.stringify({ payload: { data: btoa(password) } }));
      const { status, stdout, stderr } = run(
        { accounting: { database: DATABASE } },
        "write_slurmdbd_conf slurmdbd.conf",
      );
      assert.match(stderr, /password is empty, or has a double quote/);
      assert.doesNotMatch(stdout + stderr, /hunter/);
      assert.deepEqual([status, existsSync(join(dir, "slurmdbd.conf"))], [1, false]);
    }
  });

  describe("with a slurmdbd that", () => {
    const boot = (answers: boolean, accounting: unknown = true) =>
      run({ accounting }, `start_slurmdbd() { :; }; slurmdbd_answers() { ${answers}; }; set_up_accounting`);
    beforeEach(() => {
      writeFileSync(join(dir, "slurm.conf"), "ClusterName=lab\n");
      writeFileSync(join(dir, "clustername"), "lab|7");
      writeFileSync(join(dir, "slurmdbd.log"), "error: Access denied\n");
    });

    it("has never answered, leaves slurmctld as it is and gives slurmdbd's words", () => {
      const { status, stderr } = boot(false);
      assert.match(stderr, /slurmdbd does not answer.*Access denied/);
      assert.deepEqual(
        [status, read("slurm.conf"), read("clustername"), read("systemctl.log")],
        [1, "ClusterName=lab\n", "lab|7", "disable --now slurmdbd\n"],
      );
    });

    it("has answered before, neither waits for it nor stops slurmctld", () => {
      boot(true);
      const before = ["slurm.conf", "cloud_accounting.conf", "systemctl.log"].map(read);
      assert.equal(boot(false).status, 0);
      assert.deepEqual(["slurm.conf", "cloud_accounting.conf", "systemctl.log"].map(read), before);
    });

    it("is down while Slurm's cache of it is lost, starts slurmctld without accounting", () => {
      boot(true);
      rmSync(join(dir, "slurmburst-database"));
      assert.deepEqual([boot(false).status, read("cloud_accounting.conf")], [1, ""]);
    });

    it("is no longer wanted, takes the lines out again", () => {
      boot(true);
      assert.match(read("cloud_accounting.conf"), /^AccountingStorageHost=10\.128\.0\.2$/m);
      assert.deepEqual([boot(true, false).status, read("cloud_accounting.conf")], [0, ""]);
    });
  });
});
