import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { findSlurmPrograms } from "../../../emulator/slurm/programs.ts";
import { ownFile } from "../../../shared/adapters/own-files.ts";

describe("the default pilot, when it cannot start", () => {
  let sandbox;
  beforeEach(() => {
    sandbox = mkdtempSync(join(tmpdir(), "sandbox-"));
  });
  afterEach(() => rmSync(sandbox, { recursive: true }));

  const pilot = (variables, args = ["lab-pool-0"]) =>
    spawnSync(ownFile("scripts/node/pilot.sh"), args, {
      cwd: sandbox,
      env: { PATH: dirname(findSlurmPrograms().slurmd), ...variables },
      encoding: "utf8",
    });
  const assertRefuses = (variables, words) => {
    const { status, stderr } = pilot(variables);
    assert.equal(status, 1);
    assert.match(stderr, /^pilot lab-pool-0: [^\n]+\n$/);
    assert.match(stderr, words);
  };

  it("wants one node's name", () => {
    for (const args of [[], ["-f"], ["a", "b"]]) {
      const { status, stderr } = pilot({}, args);
      assert.deepEqual([status, stderr], [2, "pilot: usage: pilot.sh NODE\n"]);
    }
  });

  it("names a configuration that is missing", () => {
    assertRefuses({}, /neither SLURM_CONF_SERVER nor SLURM_CONF/);
    assertRefuses({ SLURM_CONF: "slurm.conf" }, /cannot read slurm.conf.*pilot_environment/);
  });

  it("names both users when it is not SlurmdUser", () => {
    writeFileSync(join(sandbox, "slurm.conf"), "slurmduser = daemon # not us\n");
    assertRefuses({ SLURM_CONF: "slurm.conf" }, /runs this pilot as \S+, but SlurmdUser is daemon\./);
  });

  it("names a key that did not arrive", () => {
    assertRefuses({ SLURMBURST_MUNGE_KEY: "munge.key" }, /munge.key did not come with the pilot/);
  });

  it("removes the key all the same", () => {
    writeFileSync(join(sandbox, "munge.key"), "k".repeat(128));
    assertRefuses({ SLURMBURST_MUNGE_KEY: "munge.key" }, /With munge_key_file, set SLURM_CONF/);
    assert.deepEqual(readdirSync(sandbox), []);
  });
});
