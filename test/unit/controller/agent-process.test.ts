import assert from "node:assert/strict";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { readSettings } from "../../../scripts/controller/settings.ts";
import { COMPILE_CACHE } from "../../support/compile-cache.ts";
import { CLI, makeController, start } from "../../support/controller.ts";

describe("the agent's process, with the cloud and slurmctld down", function () {
  this.timeout(120_000);
  let controller;
  let agents;
  beforeEach(async () => {
    agents = [];
    controller = await makeController();
    controller.cloud.mood = "refuse";
    const { dir, root, configPath } = controller;
    await mkdir(dir);
    await writeFile(join(dir, "slurm.conf"), "Include cloud.conf\ninclude site.conf\n#StateSaveLocation=/old\n");
    await writeFile(join(dir, "site.conf"), `stateSaveLocation="${root}/var/state" # kept on shared storage\n`);
    for (const name of ["scontrol", "sinfo", "squeue"]) {
      await writeFile(join(root, name), "#!/bin/sh\necho 'Unable to contact slurm controller' >&2\nexit 1\n", {
        mode: 0o755,
      });
    }
    await changeConfig(configPath, { slurm_bin_dir: root });
  });
  afterEach(async () => {
    for (const { child } of agents) child.kill("SIGKILL");
    await Promise.all(agents.map(({ ended }) => ended));
    await controller.remove();
  });

  async function changeConfig(path, changes) {
    await writeFile(path, JSON.stringify({ ...JSON.parse(await readFile(path, "utf8")), ...changes }));
  }

  function startAgent(...args) {
    const env = {
      ...COMPILE_CACHE,
      ...controller.env,
      SLURM_CONF: join(controller.dir, "slurm.conf"),
      SLURMBURST_CONFIG: controller.configPath,
      SLURMBURST_LISTEN: "off",
    };
    agents.push(start(process.execPath, [CLI, "agent", ...args], env));
    return agents.at(-1);
  }

  async function untilLogged(agent, pattern) {
    while (!pattern.test(agent.output.stderr + (await controller.log("agent.log")))) {
      assert.equal(agent.child.exitCode ?? agent.child.signalCode, null, agent.output.stderr);
      await sleep(50);
    }
  }
  const untilStarted = (agent) => untilLogged(agent, new RegExp(`"pid":${agent.child.pid}\\b`));

  it("installs the hooks beside slurm.conf, logs the outage, and stops on SIGTERM", async () => {
    const agent = startAgent();
    await untilLogged(agent, /"WARNING"|"ERROR"/);
    assert.equal(readSettings(controller.dir).spoolDir, join(controller.root, "var/slurmburst-spool"));
    agent.child.kill("SIGTERM");
    assert.deepEqual(await agent.ended, { code: 0, stderr: "" });
  });

  it("stops on SIGINT while a call hangs", async () => {
    controller.cloud.mood = "hang";
    const agent = startAgent("--config", "gs://test-bucket/demo/config.yaml");
    while (controller.cloud.requests.length === 0 && agent.child.exitCode === null) await sleep(50);
    agent.child.kill("SIGINT");
    assert.equal((await agent.ended).code, 0);
  });

  it("waits for a configuration in a bucket that is down", async () => {
    const agent = startAgent("--config", "gs://test-bucket/demo/config.yaml");
    await untilLogged(agent, /Cannot read the configuration yet/);
    agent.child.kill("SIGTERM");
    assert.equal((await agent.ended).code, 0);
  });

  it("refuses a second agent on its spool, but not the successor of a killed one", async () => {
    const first = startAgent("--spool", controller.spoolDir);
    await untilStarted(first);
    const second = await startAgent().ended;
    assert.equal(second.code, 1);
    assert.ok(second.stderr.includes(`Another agent is running on the spool ${controller.spoolDir}`), second.stderr);
    first.child.kill("SIGKILL");
    await first.ended;
    await untilStarted(startAgent());
  });

  it("exits with 2 on a bad configuration", async () => {
    await changeConfig(controller.configPath, { partitions: { batch: { partition_nodeset: ["missing"] } } });
    const { code, stderr } = await startAgent().ended;
    assert.equal(code, 2);
    assert.match(stderr, /missing/);
  });

  it("leaves another cluster's hooks alone", async () => {
    await controller.install({ config: { ...controller.config, slurm_cluster_name: "other" } });
    assert.equal((await startAgent().ended).code, 2);
    assert.equal(readSettings(controller.dir).names.slurm_cluster_name, "other");
  });

  it("asks for --spool when slurm.conf has no StateSaveLocation", async () => {
    await writeFile(join(controller.dir, "site.conf"), "");
    const { code, stderr } = await startAgent().ended;
    assert.equal(code, 2);
    assert.match(stderr, /no StateSaveLocation .* --spool DIR/);
  });
});
