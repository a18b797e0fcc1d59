import assert from "node:assert/strict";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { directBlobs } from "../../../emulator/storage/direct.ts";
import { StorageModel } from "../../../emulator/storage/model.ts";
import { realTimeline } from "../../../emulator/timeline.ts";
import { findPlace, readControl } from "../../../scripts/agent/backup/place.ts";
import { SlurmCopy } from "../../../scripts/agent/backup/slurm-copy.ts";
import { connectPilots } from "../../../scripts/agent/pilot-ports.ts";
import { isControllerUp } from "../../../shared/adapters/slurm/controller-load.ts";
import { slurmRunner } from "../../../shared/adapters/slurm/run.ts";
import { pacedBlobs } from "../../../shared/adapters/storage/write-rate.ts";
import { systemClock } from "../../../shared/adapters/system-clock.ts";
import { decideLease, LEASE_LAPSED_MS } from "../../../shared/core/controller/lease.ts";
import { judgeAgents, judgeUnnamedBackup } from "../../../shared/core/doctor/agents.ts";
import { HEADER } from "../../../shared/core/slurm-conf/lines.ts";
import { testConfig } from "../../support/config.ts";
import { until } from "../../support/local-cluster.ts";

describe("a backup controller", () => {
  let root: string;
  beforeEach(() => {
    root = mkdtempSync(join(tmpdir(), "backup-"));
    for (const host of ["one", "two"]) mkdirSync(join(root, host));
  });
  afterEach(() => rmSync(root, { recursive: true }));
  const put = (path: string, text: string) => writeFileSync(join(root, path), text, { mode: 0o755 });
  const get = (path: string) => (existsSync(join(root, path)) ? readFileSync(join(root, path), "utf8") : undefined);

  describe("the lease", () => {
    for (const [isActive, control, holder, unchangedMs, step] of [
      [false, "here", "nobody", 0, "write"],
      [false, "here", "me", 0, "write"],
      [false, "here", "other", LEASE_LAPSED_MS - 1, "wait"],
      [false, "here", "other", LEASE_LAPSED_MS, "write"],
      [false, "here", "unknown", LEASE_LAPSED_MS - 1, "wait"],
      [false, "here", "unknown", LEASE_LAPSED_MS, "write"],
      [false, "elsewhere", "nobody", Infinity, "wait"],
      [false, "unknown", "other", Infinity, "wait"],
      [false, "elsewhere", "me", 0, "release"],
      [true, "unknown", "me", 0, "write"],
      [true, "here", "unknown", 0, "write"],
      [true, "here", "other", 0, "stop"],
      [true, "here", "nobody", 0, "stop"],
    ] as const) {
      it(`${isActive ? "active" : "standby"}, control ${control}, held by ${holder} for ${unchangedMs} ms: ${step}`, () => {
        assert.equal(decideLease({ isActive, control, holder, unchangedMs }), step);
      });
    }
  });

  describe("a host's place", () => {
    const BOTH = "SlurmctldHost=one(10.0.0.2)\nSlurmctldHost=two\n";
    const placeOf = (conf: string, host: string, top: object = { slurm_backup_controller_name: "two" }) => {
      put("slurm.conf", conf);
      return findPlace(testConfig(top), { SLURM_CONF: join(root, "slurm.conf"), SLURMBURST_CONTROLLER_HOST: host });
    };

    it("is its line in slurm.conf, by its short or its full name", async () => {
      assert.deepEqual(await placeOf(BOTH, "one"), { host: "one", rank: 0 });
      assert.deepEqual(await placeOf(BOTH, "two.example.org"), { host: "two", rank: 1 });
      assert.deepEqual(await placeOf("BackupController=two\nControlMachine=one", "two"), { host: "two", rank: 1 });
      await assert.rejects(placeOf(BOTH, "three"), /This host, three, is not among the controllers in .*: one, two/);
    });

    it("is none without the key, or while slurm.conf has one controller", async () => {
      assert.equal(await placeOf(BOTH, "two", {}), undefined);
      assert.equal(await placeOf("SlurmctldHost=virtual", "one"), undefined);
    });

    it("outlasts the key, so that a backup never becomes a second active agent", async () => {
      put("slurmburst-files-serial", "1\n");
      assert.deepEqual(await placeOf(BOTH, "two", {}), { host: "two", rank: 1 });
      await assert.rejects(placeOf("SlurmctldHost=one", "two", {}), /not among the controllers/);
      assert.equal(await placeOf("SlurmctldHost=one", "one", {}), undefined);
    });
  });

  describe("Slurm's commands", () => {
    for (const [primary, backup, answers, controls] of [
      ["UP", "UP", true, ["here", "elsewhere"]],
      ["DOWN", "UP", false, ["unknown", "unknown"]],
      ["DOWN", "UP", true, ["elsewhere", "here"]],
      ["DOWN", "DOWN", false, ["unknown", "unknown"]],
    ] as const) {
      it(`tell who is in control when the primary is ${primary}, and the backup ${backup}${answers ? "" : " and silent"}`, async () => {
        const ping = `Slurmctld(primary) at one is ${primary}\nSlurmctld(backup) at two is ${backup}`;
        put("scontrol", `#!/bin/sh\n[ $1 = ping ] || exit ${answers ? 0 : 1}\necho '${ping}'`);
        const at = (rank: number) => ({ binDir: root, env: {}, rank });
        assert.deepEqual([await readControl(at(0)), await readControl(at(1))], controls);
        assert.equal(await isControllerUp(at(0)), primary === "UP");
      });
    }

    it("are killed when the agent's turn ends", async () => {
      put("scontrol", `#!/bin/sh\n: >'${root}/begun'\nexec /bin/sleep 600`);
      const turn = new AbortController();
      const call = slurmRunner({ binDir: root, env: {}, guard: () => turn.signal })("scontrol", ["update"]);
      await until("the command runs", () => get("begun") === "");
      turn.abort();
      await assert.rejects(call, { name: "AbortError" });
    });
  });

  describe("the copy of Slurm's files", () => {
    const definition = { config: testConfig(), shapes: {} };
    const ours = (text: string) => `${HEADER}\n${text}`;
    function copiesIn(...hosts: string[]): SlurmCopy[] {
      const blobs = pacedBlobs(
        directBlobs(new StorageModel(realTimeline, { buckets: ["lab"] }), "gs://lab"),
        systemClock,
      );
      return hosts.map((host) => new SlurmCopy(blobs, join(root, host, "slurm.conf")));
    }
    const take = (copy: SlurmCopy) => copy.read().then(() => copy.take());

    it("brings the generated files, removes those that have gone, and leaves the site's own", async () => {
      const [primary, backup] = copiesIn("one", "two");
      put("one/cloud.conf", ours("first"));
      put("one/topology.yaml", ours("racks"));
      put("one/job_submit.lua", "-- the primary's own");
      put("two/job_submit.lua", "-- the backup's own");
      await primary.publish(definition);
      await backup.read();
      assert.equal(await backup.isOnDisk(), false);
      await backup.take();
      assert.deepEqual([get("two/cloud.conf"), get("two/topology.yaml")], [ours("first"), ours("racks")]);
      assert.equal(await backup.isOnDisk(), true);

      await primary.publish(definition);
      assert.deepEqual(await take(backup), []);
      rmSync(join(root, "one/topology.yaml"));
      await primary.publish(definition);
      await take(backup);
      assert.deepEqual([get("two/topology.yaml"), get("two/job_submit.lua")], [undefined, "-- the backup's own"]);
    });

    it("removes slurm-gcp's topology.yaml", async () => {
      const [primary, backup] = copiesIn("one", "two");
      put("two/topology.yaml", "# This file is managed by a script. Manual modifications will be overwritten.");
      await primary.publish(definition);
      await take(backup);
      assert.equal(get("two/topology.yaml"), undefined);
    });

    it("undoes no change in a folder that both hosts share", async () => {
      const [primary, backup] = copiesIn("one", "one");
      put("one/cloud.conf", ours("first"));
      await primary.publish(definition);
      put("one/cloud.conf", ours("second"));
      await take(backup);
      assert.equal(get("one/cloud.conf"), ours("second"));
    });
  });

  it("does not take its own schedd's word on the primary's pilots", async () => {
    const config = testConfig({ nodeset_condor: { pool: { node_count_dynamic_max: 1 } } });
    const records = { load: async () => undefined, save: async () => {} };
    const log = { debug() {}, info() {}, warn() {}, error() {} };
    await assert.rejects(connectPilots(records, () => config, {}, log, true).capacity.list(), /the primary's schedd/);
  });

  describe("doctor", () => {
    it("warns of a backup that only slurm.conf names", () => {
      const settings = new Map([["SlurmctldHost[1]", "two(10.0.0.3)"]]);
      assert.match(judgeUnnamedBackup(settings, testConfig())[0].detail, /backup controller two/);
      assert.deepEqual(judgeUnnamedBackup(settings, testConfig({ slurm_backup_controller_name: "two" })), []);
      assert.deepEqual(judgeUnnamedBackup(new Map(), testConfig()), []);
    });

    const lease = { holder: "one", ageMs: 3000 };
    const standby = { host: "two", sharesSpool: true, hasFiles: true, ageMs: 30_000 };
    for (const [found, expected] of [
      [judgeAgents(lease, standby), /^ok The agent on one is active.,ok The agent on two stands by.$/],
      [judgeAgents(undefined, undefined), /^warn No agent has taken the lease/],
      [judgeAgents({ ageMs: 0 }, standby), /^fail No agent is active/],
      [judgeAgents({ ...lease, ageMs: 60_000 }, standby), /^fail No agent is active/],
      [judgeAgents(lease, { ...standby, ageMs: 600_000 }), /^ok .*,warn No agent stands by/],
      [judgeAgents(lease, { ...standby, host: "one" }), /^ok .*,warn No agent stands by/],
      [judgeAgents(lease, { ...standby, sharesSpool: false, hasFiles: false }), /warn .* spool .*,warn .* files/],
    ] as const) {
      it(`says ${expected.source}`, () => {
        assert.match(found.map(({ status, detail }) => `${status} ${detail}`).join(), expected);
      });
    }
  });
});
