import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, globSync, mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { GuestSystem } from "../../../emulator/local/guest-system.ts";
import { installImage } from "../../../emulator/local/image.ts";
import { serveSecrets } from "../../../emulator/secrets/server.ts";
import { StorageModel } from "../../../emulator/storage/model.ts";
import { serveStorage } from "../../../emulator/storage/server.ts";
import { realTimeline } from "../../../emulator/timeline.ts";
import { STARTUP_SCRIPT } from "../../../shared/adapters/compute/boot-metadata.ts";
import { inlineInstanceProperties } from "../../../shared/adapters/compute/properties.ts";
import { tpuMetadata } from "../../../shared/adapters/tpu/metadata.ts";
import { testConfig } from "../../support/config.ts";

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
  const calls = () => readFileSync(join(root, "stand-ins.log"), "utf8").replaceAll(root, "").trim().split("\n");

  /** Resolves to how the boot ended. */
  async function boot(settings = {}, spot = false) {
    const config = testConfig({ bucket_path: `gs://site/${FOLDER}`, munge_secret: "munge", ...settings });
    const properties = inlineInstanceProperties("demo", config, config.nodeset.cpu);
    return start({ id: "77", name: "lab-cpu-0", spot, properties });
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

  it("installs the key, mounts, runs the node's own scripts, and starts a configless slurmd last", async () => {
    for (const role of ["compute", "nodeset-cpu", "nodeset-gpu", "controller", "prolog"]) {
      put(`slurm-${role}-script-set_up_sh`, note(role));
    }
    const network_storage = [{ server_ip: "filer", remote_mount: "homes", local_mount: "/home" }];
    const cpu = { network_storage: [{ remote_mount: "data", local_mount: "/home/data", fs_type: "gcsfuse" }] };
    assert.equal(await boot({ network_storage, nodeset: { cpu } }), "slurmd", report());
    assert.deepEqual(calls(), [
      "systemctl restart munge",
      "mount -t nfs -o defaults,hard -- filer:/homes /home",
      "mount -t gcsfuse -o defaults -- data /home/data",
      "mount -t nfs -o defaults,hard -- lab-controller:/opt/apps /opt/apps",
      "compute",
      "nodeset-cpu",
      "systemctl restart slurmd",
    ]);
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

  it("reports that it is itself missing from the bucket", async () => {
    storage.remove("site", `${FOLDER}/boot/boot.sh`);
    assert.equal(await boot(), "poweroff");
    assert.match(report(), /^Could not fetch boot\/boot.sh from the bucket: .*404/);
  });

  it("signals a Spot VM's running jobs on the notice, and not before", async () => {
    const slurm = join(dir, "slurm");
    mkdirSync(slurm);
    writeFileSync(join(slurm, "squeue"), "#!/bin/sh\necho 4; echo 9\n", { mode: 0o755 });
    writeFileSync(join(slurm, "scancel"), note('scancel "$@"'), { mode: 0o755 });
    assert.equal(await boot({ slurm_bin_dir: slurm, preemption_signal: "USR1" }, true), "slurmd", report());
    assert.equal(calls().at(-1), "systemctl restart slurmd");
    system.metadata.givePreemptionNotice();
    await once(system, "unit-ended");
    assert.equal(calls().at(-1), "scancel --full --signal=USR1 4 9");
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
