import assert from "node:assert/strict";
import { execFile, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, globSync, mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { PubSubModel } from "../../../emulator/pubsub/model.ts";
import { provisionCluster } from "../../../emulator/pubsub/provision.ts";
import { servePubSub } from "../../../emulator/pubsub/server.ts";
import { StorageModel } from "../../../emulator/storage/model.ts";
import { serveStorage } from "../../../emulator/storage/server.ts";
import { VirtualTimeline } from "../../../emulator/virtual-timeline.ts";
import { COMPILE_CACHE } from "../../support/compile-cache.ts";
import { beginEpoch, CHECKOUT, CLI, start } from "../../support/controller.ts";
import { until } from "../../support/local-cluster.ts";

const GUARD = { NODE_OPTIONS: `--import ${pathToFileURL(join(CHECKOUT, "emulator/loopback-only.ts")).href}` };
const UNIT = "etc/systemd/system/slurmburst-agent.service";
const FEDERATED = ["--credentials", "federation.json", "--project", "test-project"];

describe("slurmburst controller install", function () {
  this.timeout(120_000);
  let root;
  let storage;
  let pubsub;
  let servers;
  let exchange;

  const read = (path) => readFileSync(join(root, path), "utf8");
  function write(path, text, mode = 0o644) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text, { mode });
  }

  function configure(changes) {
    const config = {
      slurm_cluster_name: "demo",
      project: "test-project",
      slurm_log_dir: join(root, "log"),
      nodeset: {
        cpu: { machine_type: "n2-standard-4", node_count_dynamic_max: 4, zone_policy_allow: ["us-central1-a"] },
      },
      partitions: { batch: { partition_nodeset: ["cpu"] } },
    };
    storage.put("bucket", "demo/config.yaml", JSON.stringify({ ...config, ...changes }));
  }

  function install(args = FEDERATED, variables = {}) {
    const env = {
      ...GUARD,
      ...COMPILE_CACHE,
      PATH: `${root}/bin:/usr/bin:/bin`,
      SLURMBURST_STORAGE_ENDPOINT: servers[0].url,
      SLURMBURST_PUBSUB_ENDPOINT: servers[1].url,
      ...variables,
    };
    const argv = [CLI, "controller", "install", "--config", "gs://bucket/demo", "--root", root, ...args];
    return new Promise((done) => {
      execFile(process.execPath, argv, { cwd: root, env }, (error, stdout, stderr) =>
        done({ code: error?.code ?? 0, stdout, stderr }),
      );
    });
  }

  async function installed(...args) {
    const result = await install(...args);
    assert.equal(result.code, 0, result.stderr);
    return result;
  }

  /** Reads ExecStart as systemd does, and runs it with the unit's variables. */
  function startUnit() {
    const setting = (key) => new RegExp(`^${key}=(.*)`, "m").exec(read(UNIT))[1].replaceAll("%%", "%");
    const argv = setting("ExecStart")
      .match(/"(\\.|[^"\\])*"/g)
      .map((word) => JSON.parse(word).replaceAll("$$", "$"));
    return start("/bin/sh", ["-ac", '. "$0"; exec "$@"', setting("EnvironmentFile"), ...argv], GUARD);
  }

  beforeEach(async () => {
    root = mkdtempSync(join(tmpdir(), "it's 100% a $controller-"));
    storage = new StorageModel(new VirtualTimeline());
    pubsub = new PubSubModel(new VirtualTimeline());
    provisionCluster(pubsub, "test-project", "demo", () => async () => 204);
    servers = await Promise.all([serveStorage(storage), servePubSub(pubsub)]);
    exchange = createServer((_, response) => {
      response.setHeader("content-type", "application/json");
      response.end(JSON.stringify({ access_token: "exchanged", token_type: "Bearer", expires_in: 3600 }));
    });
    await once(exchange.listen(0, "127.0.0.1"), "listening");
    const federation = {
      type: "external_account",
      audience: "test",
      subject_token_type: "urn:ietf:params:oauth:token-type:jwt",
      token_url: `http://127.0.0.1:${exchange.address().port}/token`,
      credential_source: { file: join(root, "subject") },
    };
    write("subject", "subject");
    write("federation.json", JSON.stringify(federation));
    write("etc/slurm/slurm.conf", `StateSaveLocation="${root}/var/state"\n`);
    write("bin/systemctl", '#!/bin/sh\necho "$*" >>"$0.calls"\n', 0o755);
    write("bin/slurmctld", "#!/bin/sh\necho slurm 24.11.5\n", 0o755);
    for (const name of ["scontrol", "sinfo", "squeue"]) {
      write(`bin/${name}`, "#!/bin/sh\necho 'Unable to contact slurm controller' >&2\nexit 1\n", 0o755);
    }
    configure({});
    for (const role of ["controller", "prolog", "compute"]) {
      storage.put("bucket", `demo/slurm-${role}-script-hello_sh`, `#!/bin/sh\necho ${role}\n`);
    }
  });
  afterEach(async () => {
    exchange.close().closeAllConnections();
    await Promise.all(servers.map((server) => server.close()));
    rmSync(root, { recursive: true });
  });

  it("writes everything, prints the lines that Slurm lacks, and touches nothing on a second run", async () => {
    assert.match(
      (await installed()).stdout,
      /slurm\.conf: include cloud\.conf\n.*gres\.conf: include cloud_gres\.conf\n.*topology\.conf: include/,
    );
    assert.ok(read("etc/slurm/cloud.conf").includes(`${root}/etc/slurm/slurmburst-resume`));
    assert.deepEqual(globSync("*/*.sh", { cwd: join(root, "slurm/custom_scripts") }).sort(), [
      "controller.d/hello.sh",
      "prolog.d/hello.sh",
    ]);
    assert.ok(existsSync(join(root, "var/slurmburst-spool")));
    assert.ok(!existsSync(join(root, "bin/systemctl.calls")));
    assert.equal(statSync(join(root, "etc/slurm/slurmburst-agent.env")).mode & 0o777, 0o600);

    write("etc/slurm/slurm.conf", `${read("etc/slurm/slurm.conf")}include cloud.conf\n`);
    const times = () =>
      globSync("{etc,slurm}/**/*.*", { cwd: root })
        .filter((path) => !path.endsWith(".d"))
        .map((path) => [path, statSync(join(root, path)).mtimeMs]);
    const before = times();
    assert.doesNotMatch((await installed([...FEDERATED, "--start"])).stdout, /include cloud\.conf/);
    assert.deepEqual(times(), before);
    assert.equal(
      read("bin/systemctl.calls"),
      "daemon-reload\nenable slurmburst-agent.service\nrestart slurmburst-agent.service\n",
    );
  });

  it("writes a unit that systemd accepts", async function () {
    if (spawnSync("systemd-analyze", ["--version"]).error) this.skip();
    await installed();
    assert.ok(read(UNIT).includes(String.raw`"--restart-command" "[\"systemctl\",\"restart\",\"slurmctld\"]"`));
    const { status, stderr } = spawnSync("systemd-analyze", ["verify", "--man=no", join(root, UNIT)], {
      encoding: "utf8",
    });
    assert.equal(status, 0, stderr);
    assert.doesNotMatch(stderr, /slurmburst/);
  });

  it("gives the agent and the hooks a federation file's token, and can run again beside the agent", async () => {
    await installed();
    storage.callers.clear();
    const agent = startUnit();
    try {
      await until("the agent has started", () => {
        assert.equal(agent.child.exitCode, null, agent.output.stderr);
        return existsSync(join(root, "log/agent.log"));
      });
      assert.deepEqual([...storage.callers], ["exchanged"]);
      await installed();
    } finally {
      agent.child.kill("SIGKILL");
      await agent.ended;
    }
    await beginEpoch(join(root, "var/slurmburst-spool"));
    // On a busy machine a hook may reach its deadline first, and leave the call to the agent.
    await until("a hook has published", async () => {
      assert.equal((await start(join(root, "etc/slurm/slurmburst-resume"), ["demo-cpu-0"], GUARD).ended).code, 0);
      return pubsub.history.length > 0;
    });
    assert.equal(pubsub.history.at(-1).caller, "exchanged");
  });

  it("hands the default credentials in the home folder to the agent and the hooks, which have no such home", async () => {
    const path = "home/.config/gcloud/application_default_credentials.json";
    write(path, read("federation.json"));
    await installed(["--project", "test-project"], { HOME: join(root, "home") });
    assert.equal(JSON.parse(read("etc/slurm/slurmburst.json")).connection.credentialsPath, join(root, path));
    assert.match(
      read("etc/slurm/slurmburst-agent.env"),
      /^GOOGLE_APPLICATION_CREDENTIALS=".*application_default_credentials.json"$/m,
    );
    assert.deepEqual([...storage.callers], ["exchanged"]);
  });

  it("leaves a cloud.conf that may be live to the agent", async () => {
    write("etc/slurm/cloud.conf", "# live\n");
    assert.match((await installed()).stderr, /cloud\.conf differs from the configuration/);
    assert.equal(read("etc/slurm/cloud.conf"), "# live\n");
  });

  it("leaves Slurm's files and the custom scripts alone in shadow mode", async () => {
    configure({ mode: "shadow" });
    assert.doesNotMatch((await installed()).stdout, /include/);
    assert.deepEqual(globSync("{etc/slurm/*.conf,slurm}", { cwd: root }), ["etc/slurm/slurm.conf"]);
    assert.ok(existsSync(join(root, UNIT)));
  });

  it("puts the hooks in install_dir, where cloud.conf names them", async () => {
    configure({ install_dir: join(root, "hooks") });
    await installed();
    assert.ok(read("etc/slurm/cloud.conf").includes(`${root}/hooks/slurmburst-resume`));
    assert.ok(existsSync(join(root, "hooks/slurmburst-resume")));
  });

  for (const [fault, args, cure] of [
    ["a federation file without a project", ["--credentials", "federation.json"], /names no project.*--project/],
    ["a file that holds no credentials", ["--credentials", "subject"], /is not a credentials file/],
    ["a slurm.conf that is not there", [...FEDERATED, "--slurm-conf", "absent"], /does not exist.*--slurm-conf/],
  ] as const) {
    it(`refuses ${fault}, and writes nothing`, async () => {
      const { code, stderr } = await install([...args]);
      assert.equal(code, 2);
      assert.match(stderr, cure);
      assert.deepEqual(globSync("etc/*/*", { cwd: root }), ["etc/slurm/slurm.conf"]);
    });
  }
});
