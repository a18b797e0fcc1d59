import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, globSync, mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { GuestSystem } from "../../../emulator/local/guest-system.ts";
import { installImage } from "../../../emulator/local/image.ts";
import { serveSecrets } from "../../../emulator/secrets/server.ts";
import { StorageModel } from "../../../emulator/storage/model.ts";
import { serveStorage } from "../../../emulator/storage/server.ts";
import { realTimeline } from "../../../emulator/timeline.ts";
import { STARTUP_SCRIPT } from "../../../shared/adapters/compute/launch/boot-metadata.ts";
import { inlineInstanceProperties } from "../../../shared/adapters/compute/launch/properties.ts";
import { tpuMetadata } from "../../../shared/adapters/tpu/metadata.ts";
import { testConfig } from "../../support/config.ts";
import { until } from "../../support/local-cluster.ts";

const CHECKOUT = resolve(import.meta.dirname, "../../..");
const BOOT = join(CHECKOUT, "scripts/node/boot.sh");
const KEY = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
const FOLDER = "my lab é";
const note = (word) => `#!/bin/sh\necho ${word} >>"$SLURMBURST_ROOT/stand-ins.log"\n`;

describe("the boot script", function () {
  this.timeout(60_000);
  let dir, bin, root, storage, servers, system;

  before(() => {
    dir = mkdtempSync(join(tmpdir(), "slurmburst-boot-"));
    [bin, root] = [join(dir, "image"), join(dir, "vms/lab-cpu-0")];
    installImage(bin);
  });
  beforeEach(async () => {
    storage = new StorageModel(realTimeline);
    put("boot/boot.sh", readFileSync(BOOT));
    const secrets = new Map([["projects/demo/secrets/munge", KEY]]);
    servers = { storage: await serveStorage(storage), secrets: await serveSecrets(secrets, ["local-node"]) };
  });
  afterEach(async () => {
    await system?.halt();
    system = undefined;
    await Promise.all([servers.storage.close(), servers.secrets.close()]);
    rmSync(join(dir, "scripts"), { recursive: true, force: true });
  });
  after(() => rmSync(dir, { recursive: true, force: true }));

  const put = (name, data) => storage.put("site", `${FOLDER}/${name}`, data);
  const report = () => storage.get("site", `${FOLDER}/boot-failures/lab-cpu-0-77.txt`);
  /** What the boot has done to the VM. */
  const calls = () =>
    readFileSync(join(root, "stand-ins.log"), "utf8")
      .replaceAll(root, "")
      .split("\n")
      .filter((line) => line !== "" && !/^systemctl (is-active|show)/.test(line));

  /** Resolves to how the boot ended. */
  async function boot(settings = {}, spot = false) {
    const config = testConfig({ bucket_path: `gs://site/${FOLDER}`, munge_secret: "munge", ...settings });
    const properties = inlineInstanceProperties("demo", config, config.nodeset.cpu);
    return start({ id: "77", name: "lab-cpu-0", address: "10.0.0.7", spot, properties });
  }

  async function start(vm) {
    const urls = { storageUrl: servers.storage.url, secretsUrl: servers.secrets.url };
    const surroundings = {
      project: "demo",
      token: "local-node",
      bin,
      roots: join(dir, "vms"),
      slurmConf: "/dev/null",
      ...urls,
    };
    system = await GuestSystem.start(vm, surroundings);
    return Promise.race(["slurmd", "poweroff"].map((end) => once(system, end).then(() => end)));
  }

  function fetchScripts(...options): Promise<{ code; stderr }> {
    const env = {
      PATH: bin,
      GCE_METADATA_HOST: new URL(servers.secrets.url).host,
      SLURMBURST_ACCESS_TOKEN: "local-controller",
      SLURMBURST_STORAGE_ENDPOINT: servers.storage.url,
    };
    const argv = ["scripts", "--bucket", `gs://site/${FOLDER}`, "--dir", join(dir, "scripts"), ...options];
    return new Promise((done) =>
      execFile(BOOT, argv, { env }, (error, _, stderr) => done({ code: error?.code ?? 0, stderr })),
    );
  }
  const fetched = () =>
    globSync("**/*.*", { cwd: join(dir, "scripts") })
      .filter((path) => !path.endsWith(".d"))
      .sort();

  describe("with a health check", () => {
    beforeEach(() => put("boot/health.sh", readFileSync(join(CHECKOUT, "scripts/node/health.sh"))));

    it("fails if a GPU is missing and Slurm cannot be told", async () => {
      const nodeset = { cpu: { machine_type: "g2-standard-24" } };
      assert.equal(await boot({ health_check: { gpu: true }, nodeset }), "poweroff");
      assert.match(report(), /^Could not pass the health check: gpu-count: nvidia-smi finds 0 of 2 GPUs\n/);
      assert.match(storage.get("site", `${FOLDER}/health-failures/lab-cpu-0-77.txt`), /^gpu-count: [^]*No devices/);
    });

    it("fails if scripts are asked for and there is none", async () => {
      assert.equal(await boot({ health_check: { scripts: true } }), "poweroff");
      assert.match(report(), /health_check.scripts is set, but the bucket has no slurm-health-script-/);
    });

    it("does not take the chips of a TPU machine type for GPUs", async () => {
      const nodeset = { cpu: { machine_type: "ct6e-standard-4t" } };
      assert.equal(await boot({ health_check: { gpu: true }, nodeset }), "slurmd", report());
    });
  });

  it("installs the key, mounts, runs the node's own scripts, and starts a configless slurmd last", async () => {
    for (const role of ["compute", "nodeset-cpu", "nodeset-gpu", "controller", "prolog"]) {
      put(`slurm-${role}-script-set_up_sh`, note(role));
    }
    const network_storage = [{ server_ip: "filer", remote_mount: "homes", local_mount: "/home" }];
    const cpu = { network_storage: [{ remote_mount: "data", local_mount: "/home/data", fs_type: "gcsfuse" }] };
    assert.equal(await boot({ network_storage, nodeset: { cpu } }), "slurmd", report());
    assert.deepEqual(
      calls().map((line) => line.replace(/^(systemd-run) .*/, "$1")),
      [
        "systemctl restart munge",
        "mount -t nfs -o defaults,hard -- filer:/homes /home",
        "mount -t gcsfuse -o defaults -- data /home/data",
        "mount -t nfs -o defaults,hard -- lab-controller:/opt/apps /opt/apps",
        "compute",
        "nodeset-cpu",
        "systemd-run",
        "systemctl restart slurmd",
      ],
    );
    assert.deepEqual(readFileSync(join(root, "etc/munge/munge.key")), KEY);
    assert.equal(statSync(join(root, "etc/munge/munge.key")).mode & 0o777, 0o600);
    assert.ok(existsSync(join(root, "slurm/custom_scripts/prolog.d/set_up.sh")));
    const options = readFileSync(join(root, "etc/sysconfig/slurmd"), "utf8");
    assert.equal(options, 'SLURMD_OPTIONS="-N lab-cpu-0 --conf-server lab-controller:6820"\n');
  });

  it("copies the key from munge_mount, and unmounts it", async () => {
    const served = `mkdir -p "$SLURMBURST_ROOT/mnt/munge"; printf %040d 7 >"$SLURMBURST_ROOT/mnt/munge/munge.key"\n`;
    put("boot/boot.sh", served + readFileSync(BOOT, "utf8"));
    assert.equal(await boot({ munge_secret: null, disable_default_mounts: true }), "slurmd", report());
    assert.deepEqual(calls().slice(0, 3), [
      "mount -t nfs -o defaults,hard -- lab-controller:/etc/munge /mnt/munge",
      "umount /mnt/munge",
      "systemctl restart munge",
    ]);
    assert.equal(readFileSync(join(root, "etc/munge/munge.key"), "utf8"), "7".padStart(40, "0"));
  });

  it("waits for a new grant of the secret to hold", async () => {
    // The first request is refused.
    const readers = { requests: 0, includes: () => ++readers.requests > 1 };
    await servers.secrets.close();
    servers.secrets = await serveSecrets(new Map([["projects/demo/secrets/munge", KEY]]), Object(readers));
    assert.equal(await boot(), "slurmd", report());
    assert.deepEqual([readers.requests, readFileSync(join(root, "etc/munge/munge.key"))], [2, KEY]);
  });

  it("takes settings as data", async () => {
    const text = "a $(touch made) `touch made` 'b\" *";
    const network_storage = [{ remote_mount: text, local_mount: `/${text}`, mount_options: text }];
    assert.equal(await boot({ network_storage, disable_default_mounts: true }), "slurmd", report());
    assert.equal(calls()[1], `mount -t nfs -o ${text} -- lab-controller:/${text} /${text}`);
    assert.ok(!existsSync(join(root, "made")));
  });

  const FAILURES: Record<string, [settings: object, cause: RegExp, script?: string]> = {
    "a missing secret": [{ munge_secret: "other" }, /^Could not read the munge key from the secret other: .*404/],
    "a munge_mount without a key": [{ munge_secret: null }, /^Could not copy the munge key .*No such file/],
    "a mount point that climbs": [{ network_storage: [{ remote_mount: "x", local_mount: "/../x" }] }, /absolute path/],
    "a prolog that is not in the bucket": [{ prolog_scripts: ["a.sh"] }, /no slurm-prolog-script-/],
    "a script that fails": [
      {},
      /^Could not run .*compute.d\/a.sh ended with status 3\.\n[^]*no disk/,
      "printf 'no disk'; exit 3",
    ],
    "a script that hangs": [{ compute_startup_scripts_timeout: 1 }, /a.sh ran for more than 1 s/, "exec sleep 100"],
  };
  for (const [what, [settings, cause, script]] of Object.entries(FAILURES)) {
    it(`reports ${what}, and powers off without a slurmd`, async () => {
      if (script) put("slurm-compute-script-a_sh", `#!/bin/sh\n${script}\n`);
      assert.equal(await boot(settings), "poweroff");
      assert.match(report(), cause);
      assert.ok(!calls().includes("systemctl restart slurmd"));
    });
  }

  it("reports slurmd's last words, also when the journal stores them late and without their unit", async () => {
    const programs = {
      systemctl: '[ "$*" != "restart slurmd" ]',
      journalctl: `case "$*" in
--sync) touch synced ;;
*SYSLOG_IDENTIFIER=slurmd*) [ -e synced ] && echo 'slurmd: fatal: no spool' ;;
esac`,
    };
    const usual = bin;
    bin = join(dir, "slow-journal");
    installImage(bin);
    for (const [name, body] of Object.entries(programs)) writeFileSync(join(bin, name), `#!/bin/sh\n${body}\n`);
    assert.equal(await boot().finally(() => (bin = usual)), "poweroff");
    assert.match(report(), /^Could not start slurmd: fatal: no spool\n/);
  });

  it("reports that it is itself missing from the bucket", async () => {
    storage.remove("site", `${FOLDER}/boot/boot.sh`);
    assert.equal(await boot(), "poweroff");
    assert.match(report(), /^Could not fetch boot\/boot.sh from the bucket: .*404/);
  });

  it("installs only slurm.key under enable_slurm_auth, from its secret or its mount", async () => {
    const key = join(root, "etc/slurm/slurm.key");
    assert.equal(await boot({ enable_slurm_auth: true, slurm_key_secret: "munge" }), "slurmd", report());
    assert.deepEqual([readFileSync(key), statSync(key).mode & 0o777], [KEY, 0o600]);
    assert.ok(!calls().includes("systemctl restart munge"));
    await system.halt();

    const served = `mkdir -p "$SLURMBURST_ROOT/mnt/slurm-key"; printf shared >"$SLURMBURST_ROOT/mnt/slurm-key/slurm.key"\n`;
    put("boot/boot.sh", served + readFileSync(BOOT, "utf8"));
    assert.equal(await boot({ enable_slurm_auth: true }), "slurmd", report());
    assert.equal(calls()[0], "mount -t nfs -o defaults,hard -- lab-controller:/slurm/key_distribution /mnt/slurm-key");
    assert.equal(readFileSync(key, "utf8"), "shared");
  });

  it("fetches a prolog that came after the boot when Slurm first runs one, and only then", async () => {
    assert.equal(await boot(), "slurmd", report());
    const [standIn] = globSync(join(root, "slurm/custom_scripts/prolog.d/*"));
    const runProlog = () => promisify(execFile)(standIn, { env: {} });
    await runProlog();
    for (const name of ["a", "b"]) put(`slurm-prolog-script-${name}_sh`, note(name));
    await Promise.all([runProlog(), runProlog()]);
    storage.deniedCallers.add("local-node");
    await runProlog();
    assert.deepEqual(calls().slice(-6).sort(), ["a", "a", "a", "b", "b", "b"]);
    assert.deepEqual(calls().slice(-2), ["b", "a"]);
  });

  describe("on a preemption notice", () => {
    /** Returns the changes that the node asks of Slurm, whose two jobs end after the signal: one well, one not. */
    async function changesFor(node, { hasSteps = false, reason = "slurmburst:preempted" } = {}) {
      const slurm = join(dir, "slurm");
      const programs = {
        scontrol: `case "$*" in *show*) echo 'NodeName=lab-cpu-0 ${node}' ;; *) ${note('scontrol "$@"').split("\n")[1]} ;; esac`,
        squeue:
          'case "$*" in *--jobs*) echo 4,COMPLETED; echo 7_2,COMPLETING,NonZeroExitCode ;; *) echo 4 4; echo 7_2 7 ;; esac',
        scancel: note('scancel "$@"'),
        sinfo: `echo ${reason}`,
      };
      mkdirSync(slurm, { recursive: true });
      for (const [name, body] of Object.entries(programs))
        writeFileSync(join(slurm, name), `#!/bin/sh\n${body}\n`, { mode: 0o755 });
      assert.equal(await boot({ slurm_bin_dir: slurm, preemption_signal: "USR1" }, true), "slurmd", report());
      const changes = () => calls().filter((line) => /^(scontrol|scancel)/.test(line));
      assert.deepEqual(changes(), []);
      mkdirSync(join(root, "proc/9"), { recursive: true });
      writeFileSync(join(root, "proc/9/cmdline"), hasSteps ? "slurmstepd: [4.batch]" : "slurmstepd\0infinity");
      system.metadata.givePreemptionNotice();
      await once(system, "unit-acted");
      await until("the node has finished", () => changes().length === 0 || changes().at(-1).includes("state=down"));
      return changes().map((line) =>
        line.replace("slurmburst:preempted Compute Engine preempted the node's Spot VM", "WHY"),
      );
    }

    it("signals each job or array task, requeues the one that fails, and sets the node DOWN", async () => {
      const [signal, drain, ...rest] = await changesFor("NodeAddr=10.0.0.7 State=MIXED+CLOUD Reason= State=IDLE");
      assert.match(signal, /^scancel --full --signal=USR1 (4 7_2|7_2 4)$/);
      assert.equal(drain, "scontrol update nodename=lab-cpu-0 state=drain reason=WHY");
      assert.match(rest.pop(), /^scontrol update nodename=lab-cpu-0 state=down reason="WHY \(jobs (4,7|7,4)\)"$/);
      const comments = ["4", "7_2", "7_2"].map((job) => `scontrol update jobid=${job} comment=WHY`);
      assert.deepEqual(rest.sort(), ["scontrol requeue 7_2", ...comments]);
    });

    it("keeps the Reason of a person's DRAIN", async () => {
      const changes = await changesFor("NodeAddr=10.0.0.7 State=MIXED+CLOUD+DRAIN", { reason: "bad fan" });
      assert.deepEqual(
        changes.filter((line) => line.includes("nodename")),
        ['scontrol update nodename=lab-cpu-0 state=down reason="bad fan"'],
      );
    });

    it("acts for the steps that run here, under whatever address Slurm knows the VM", async () => {
      const [signal] = await changesFor("NodeAddr=fd20::7 State=MIXED+CLOUD", { hasSteps: true });
      assert.match(signal, /^scancel /);
    });

    for (const [what, node] of [
      ["is idle", "NodeAddr=10.0.0.7 State=IDLE+CLOUD"],
      ["waits for its next VM", "NodeAddr=10.0.0.7 State=ALLOCATED+CLOUD+POWERING_UP"],
      ["runs its jobs on another VM", "NodeAddr=10.0.0.70 State=ALLOCATED+CLOUD"],
    ]) {
      it(`leaves alone a node that ${what}`, async () => assert.deepEqual(await changesFor(node), []));
    }
  });

  describe("on a TPU", () => {
    const options = () => readFileSync(join(root, "etc/sysconfig/slurmd"), "utf8");
    const WORKER_1 = { "agent-worker-number": "1" };

    /** The VM's own name is none of the slice's nodes. */
    function bootWorker(own, settings = {}) {
      put("boot/tpu.sh", readFileSync(join(CHECKOUT, "scripts/node/tpu.sh")));
      const nodeset_tpu = { t: { zone: "us-central2-b", node_type: "v4-128", ...settings } };
      const config = testConfig({ bucket_path: `gs://site/${FOLDER}`, munge_secret: "munge", nodeset_tpu });
      const names = Array.from({ length: 16 }, (_, worker) => `lab-t-${16 + worker}`);
      const metadata = { ...tpuMetadata(config, config.nodeset.t, names), ...own };
      const items = Object.entries(metadata).map(([key, value]) => ({ key, value }));
      return start({
        id: "77",
        name: "lab-cpu-0",
        spot: false,
        properties: { metadata: { items }, serviceAccounts: [{}] },
      });
    }

    it("starts slurmd as its worker's node, without a container", async () => {
      assert.equal(await bootWorker(WORKER_1), "slurmd");
      assert.match(options(), /-N lab-t-17 /);
      assert.doesNotMatch(calls().join("\n"), /docker/);
    });

    it("finds its number in tpu-env too", async () => {
      assert.equal(await bootWorker({ "tpu-env": "TYPE: 'V4'\nWORKER_ID: '12'\n" }), "slurmd");
      assert.match(options(), /-N lab-t-28 /);
    });

    it("reports a worker that has no node", async () => {
      assert.equal(await bootWorker({ "agent-worker-number": "16" }), "poweroff");
      assert.match(report(), /slurm_names has no node for worker 16/);
    });

    it("takes every step inside docker_image", async () => {
      assert.equal(await bootWorker(WORKER_1, { docker_image: "us-docker.pkg.dev/demo/r/slurm:1" }), "slurmd");
      const steps =
        /^docker login .* us-docker.pkg.dev\ndocker pull [^]*--hostname=lab-t-17 .*slurm:1\n[^]*contained\n.*munge/;
      assert.match(calls().join("\n"), steps);
      assert.match(options(), /-N lab-t-17 /);
    });

    it("shows its token to no registry but Google's", async () => {
      assert.equal(await bootWorker(WORKER_1, { docker_image: "notgcr.io/pkg.dev/slurm" }), "slurmd");
      assert.equal(calls()[0], "docker pull --quiet notgcr.io/pkg.dev/slurm");
    });

    it("reports the step that failed inside the container", async () => {
      put("slurm-nodeset-t-script-a_sh", "#!/bin/sh\nexit 3\n");
      assert.equal(await bootWorker(WORKER_1, { docker_image: "slurm" }), "poweroff");
      const text = storage.get("site", `${FOLDER}/boot-failures/lab-t-17-77.txt`);
      assert.match(text, /^Could not run the custom scripts: nodeset.d\/t\/a.sh ended with status 3/);
    });
  });

  it("installs a task prolog that runs the bucket's scripts in reverse order, until one fails", async () => {
    for (const name of ["a", "B", "c"])
      put(`slurm-task_prolog-script-${name}_sh`, `#!/bin/sh\necho ${name}; [ "$BAD" != ${name} ]`);
    assert.equal(await boot({ task_prolog_scripts: ["a"] }), "slurmd", report());
    const run = (kind, env) =>
      promisify(execFile)(join(root, `slurm/custom_scripts/task_${kind}.d/task-${kind}`), { env });
    writeFileSync(join(dir, "bash-env"), "echo noise");
    assert.equal((await run("prolog", { BASH_ENV: join(dir, "bash-env") })).stdout, "c\na\nB\n");
    await assert.rejects(run("prolog", { BAD: "a" }), { code: 1, stdout: "c\na\n" });
    assert.equal((await run("epilog", {})).stdout, "");
  });

  it("names a login script's own time limit", async () => {
    // That is the status of `timeout`.
    put("slurm-login-script-a_sh", "#!/bin/sh\nexit 124");
    assert.match((await fetchScripts("--role", "login", "--run")).stderr, /\(login_startup_scripts_timeout\)/);
  });

  it("gives a controller its own scripts, prologs and epilogs, and a login node only its own", async () => {
    for (const role of ["controller", "login", "compute", "prolog", "epilog"]) put(`slurm-${role}-script-a_py`, role);
    await fetchScripts("--role", "controller");
    assert.deepEqual(fetched(), ["controller.d/a.py", "epilog.d/a.py", "prolog.d/a.py"]);
    await fetchScripts("--role", "login");
    assert.deepEqual(fetched(), ["login.d/a.py"]);
  });

  it("fetches only what has changed, on any page of the listing, and removes only what it installed", async () => {
    for (let index = 0; index < 1001; index++) put(`slurm-compute-script-${index}_sh`, "");
    for (const name of ["a", "b", "c"]) put(`slurm-login-script-${name}_sh`, name);
    await fetchScripts("--role", "login");
    writeFileSync(join(dir, "scripts/login.d/own.sh"), "");
    put("slurm-login-script-a_sh", "a");
    put("slurm-login-script-b_sh", "new");
    storage.remove("site", `${FOLDER}/slurm-login-script-c_sh`);
    await fetchScripts("--role", "login");
    assert.equal(storage.counters.downloads, 4);
    assert.deepEqual(fetched(), ["login.d/a.sh", "login.d/b.sh", "login.d/own.sh"]);
    assert.equal(readFileSync(join(dir, "scripts/login.d/b.sh"), "utf8"), "new");
  });

  for (const name of ["../../out_sh", "a/b_sh", "._", "a b_sh", 'a"}_sh', ""]) {
    it(`refuses the script name ${JSON.stringify(name)}`, async () => {
      put(`slurm-login-script-${name}`, "");
      const { code, stderr } = await fetchScripts("--role", "login");
      assert.deepEqual([code, storage.counters.downloads], [1, 0]);
      assert.match(stderr, /cannot be installed/);
    });
  }

  it("keeps the installed scripts when the bucket refuses the listing", async () => {
    put("slurm-login-script-a_sh", "");
    await fetchScripts("--role", "login");
    storage.deniedCallers.add("local-controller");
    assert.notEqual((await fetchScripts("--role", "login")).code, 0);
    assert.deepEqual(fetched(), ["login.d/a.sh"]);
  });

  it("keeps the installed scripts when something else answers for the bucket", async () => {
    put("slurm-login-script-a_sh", "");
    await fetchScripts("--role", "login");
    const proxy = createServer((_request, response) => response.end("<html>Please log in</html>"));
    await once(proxy.listen(0, "127.0.0.1"), "listening");
    servers.storage = {
      close: servers.storage.close,
      url: `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`,
    };
    const { code, stderr } = await fetchScripts("--role", "login").finally(() => proxy.close());
    assert.deepEqual([code, fetched()], [1, ["login.d/a.sh"]]);
    assert.match(stderr, /is not a listing/);
  });

  it("exits with 2 on an unknown role", async () => {
    assert.equal((await fetchScripts("--role", "prolog")).code, 2);
  });

  it("is fetched by a startup script that passes shellcheck", () => {
    const shellcheck = join(CHECKOUT, ".tools/shellcheck/bin/shellcheck");
    assert.equal(execFileSync(shellcheck, ["-"], { input: STARTUP_SCRIPT, encoding: "utf8" }), "");
  });
});
