import assert from "node:assert/strict";
import sinon from "sinon";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ConfigFollower, NO_VERSION } from "../../../scripts/agent/config-follower.ts";
import { parseRestartCommand, restartController, runRestartCommand } from "../../../scripts/agent/restart-command.ts";
import { jsonLog } from "../../../shared/adapters/json-log.ts";
import { OBJECTS } from "../../../shared/core/deployment/resources.ts";
import { InputError } from "../../../shared/core/machines/failure.ts";
import { knownShape } from "../../../shared/core/machines/machine-types.ts";
import { encodeShapes } from "../../../shared/workflows/state/published-shapes.ts";
import { testConfig } from "../../support/config.ts";

describe("following the configuration", () => {
  let newest;
  let done;
  let alerts;
  let ports;
  let follower;
  const change = (version, overrides) =>
    (newest = {
      config: testConfig({ max_hourly_cost: version.length + Number(version === "two"), ...overrides }),
      version,
    });
  async function steps(count) {
    for (let step = 0; step < count; step++) await follower.step();
  }
  beforeEach(async () => {
    done = [];
    alerts = [];
    ports = {
      good: { load: async () => newest, keep: async () => {} },
      // They are installed again with each saved stage, which changes nothing here.
      installHooks: async (config) => config !== follower.applied.config && done.push("hooks"),
      saveStages: async () => {},
      blobs: { read: sinon.stub().resolves(), write: async () => true },
      queue: { readClosed: async () => ({ replace: [], remove: [] }) },
      rescueSlurm: sinon.stub().resolves(),
      changeSlurm: sinon.stub().callsFake(async () => {
        done.push(`slurm, reporting ${follower.applied.version}`);
        return { kind: "reconfigured" };
      }),
      log: jsonLog(
        "test",
        (line) => alerts.push(...[JSON.parse(line).alert ?? []].flat()),
        () => false,
      ),
    };
    follower = new ConfigFollower(ports, change("one"));
    await steps(1);
  });

  it("reports each version only after hooks and Slurm have it, and applies it once", async () => {
    change("two");
    await steps(4);
    assert.deepEqual(done, [`slurm, reporting ${NO_VERSION}`, "hooks", "slurm, reporting one"]);
    assert.equal(follower.applied.version, "two");
  });

  it("gives Slurm no edit on a backup controller, and is content again when the edit is taken back", async () => {
    ports.changeSlurm.resetHistory();
    const first = newest;
    follower = new ConfigFollower({ ...ports, isBackup: true }, first, { applied: follower.applied.definition });
    await steps(1);
    assert.equal(follower.applied.version, "one");
    change("two", { nodeset: { cpu: {}, extra: {} } });
    await steps(4);
    assert.deepEqual([follower.applied.version, alerts], ["one", ["config-not-applied"]]);
    assert.deepEqual(Object.keys(follower.applied.config.nodeset), ["cpu"]);
    newest = first;
    await steps(2);
    assert.deepEqual([follower.applied.waiting, ports.changeSlurm.callCount], [[], 0]);
  });

  it("passes over a version that it saw only once", async () => {
    done.length = 0;
    change("half-written");
    await steps(1);
    change("one");
    await steps(3);
    assert.deepEqual(done, []);
  });

  it("leaves Slurm alone in shadow mode", async () => {
    done.length = 0;
    change("two", { mode: "shadow" });
    await steps(2);
    assert.deepEqual([done, follower.applied.version], [["hooks"], "two"]);
  });

  it("waits for hardware that is not published yet", async () => {
    const { config } = change("two", { nodeset: { cpu: {}, extra: { instance_template: "big" } } });
    await steps(3);
    assert.equal(follower.applied.version, "one");
    const text = encodeShapes([], [[config.nodeset.extra, knownShape("n2-standard-8")]]);
    ports.blobs.read.withArgs(OBJECTS.facts).resolves({ text });
    await steps(1);
    assert.deepEqual([follower.applied.version, alerts], ["two", []]);
  });

  it("alerts once while a person must act, and reports the version when they have", async () => {
    ports.changeSlurm.resolves({ kind: "waiting", reason: "Restart slurmctld.", needsPerson: true });
    change("two");
    await steps(4);
    assert.deepEqual([follower.applied.version, alerts], ["one", ["config-not-applied"]]);
    ports.changeSlurm.resolves({ kind: "reconfigured" });
    await steps(1);
    assert.equal(follower.applied.version, "two");
  });

  it("does not try again what Slurm has refused", async () => {
    ports.changeSlurm.rejects(new InputError("Slurm refused the new files."));
    change("two");
    await steps(5);
    assert.deepEqual([follower.applied.version, alerts], ["one", ["bad-config"]]);
  });

  it("applies a corrected file though Slurm refuses the unfinished step before it", async () => {
    ports.changeSlurm.resetHistory();
    ports.changeSlurm.onFirstCall().resolves({ kind: "waiting", reason: "slurmctld is down." });
    ports.changeSlurm.onSecondCall().rejects(new InputError("Refused."));
    for (const version of ["two", "three"]) {
      change(version);
      await steps(2);
    }
    assert.deepEqual([follower.applied.version, alerts], ["three", []]);
  });

  it("alerts once for a rollback that it finishes at its start, and does not try those files again", async () => {
    done.length = 0;
    ports.rescueSlurm.resolves({ version: "two", message: "slurmctld is DOWN." });
    follower = new ConfigFollower(ports, change("two"));
    await steps(3);
    assert.deepEqual([done, follower.applied.version, alerts], [[], NO_VERSION, ["bad-config"]]);
  });
});

describe("the restart command", () => {
  it("is one string, several words, or a JSON list", () => {
    for (const values of [[" sudo  -n restart "], ["sudo", "-n", "restart"], ['["sudo","-n","restart"]']]) {
      assert.deepEqual(parseRestartCommand(values), ["sudo", "-n", "restart"]);
    }
    for (const text of ["", "[]", "[1]", "[oops"]) assert.throws(() => parseRestartCommand([text]), InputError);
  });

  it("runs without a shell, and fails with the program's own words", async () => {
    const argv = [process.execPath, "-e", "console.error(process.argv[1]); process.exitCode = 3", "$HOME; true"];
    await assert.rejects(runRestartCommand(argv, {}), /exit code 3: \$HOME; true$/);
    await assert.rejects(runRestartCommand(["/no/such/program"], {}), /ENOENT/);
  });

  it("first clears systemd's start limit, and restarts even if that is denied", async () => {
    const dir = mkdtempSync(join(tmpdir(), "restart-"));
    writeFileSync(join(dir, "systemctl"), '#!/bin/sh\necho "$*" >>"$0.calls"\n[ "$1" = restart ]\n', { mode: 0o755 });
    await restartController(["/usr/bin/env", join(dir, "systemctl"), "restart", "ctld"], {});
    assert.equal(readFileSync(join(dir, "systemctl.calls"), "utf8"), "reset-failed ctld\nrestart ctld\n");
    rmSync(dir, { recursive: true });
  });
});
