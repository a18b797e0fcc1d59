import assert from "node:assert/strict";
import { ConfigFollower, NO_VERSION } from "../../../scripts/agent/config-follower.ts";
import { parseRestartCommand, runRestartCommand } from "../../../scripts/agent/restart-command.ts";
import { jsonLog } from "../../../shared/adapters/json-log.ts";
import { InputError } from "../../../shared/core/failure.ts";
import { testConfig } from "../../support/config.ts";

describe("following the configuration", () => {
  let newest;
  let done;
  let alerts;
  let ports;
  let follower;
  const change = (version, overrides) => (newest = { config: testConfig(overrides), version });
  async function steps(count) {
    for (let step = 0; step < count; step++) await follower.step();
  }
  beforeEach(async () => {
    done = [];
    alerts = [];
    ports = {
      good: { load: async () => newest, keep: async () => {} },
      installHooks: async () => done.push("hooks"),
      generateFiles: async () => ({}),
      changeSlurm: async () => {
        done.push(`slurm, reporting ${follower.applied.version}`);
        return { kind: "reconfigured" };
      },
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
    ports.generateFiles = () => Promise.reject(new InputError("Only Compute Engine knows."));
    change("two");
    await steps(3);
    assert.equal(follower.applied.version, "one");
    ports.generateFiles = async () => ({});
    await steps(1);
    assert.deepEqual([follower.applied.version, alerts], ["two", []]);
  });

  it("alerts once while a person must act, and reports the version when they have", async () => {
    ports.changeSlurm = async () => ({ kind: "waiting", reason: "Restart slurmctld.", needsPerson: true });
    change("two");
    await steps(4);
    assert.deepEqual([follower.applied.version, alerts], ["one", ["config-not-applied"]]);
    ports.changeSlurm = async () => ({ kind: "reconfigured" });
    await steps(1);
    assert.equal(follower.applied.version, "two");
  });

  it("does not try again what Slurm has refused", async () => {
    ports.changeSlurm = () => Promise.reject(new InputError("Slurm refused the new files."));
    change("two");
    await steps(5);
    assert.deepEqual([follower.applied.version, alerts], ["one", ["bad-config"]]);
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
});
