import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, globSync, mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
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
    const urls = { storageUrl: servers.storage.url, secretsUrl: servers.secrets.url };
    const surroundings = {
      project: "demo",
      token: "local-node",
      bin,
      roots: join(dir, "vms"),
      slurmConf: "/dev/null",
      ...urls,
    };
    system = await GuestSystem.start({ id: "77", name: "lab-cpu-0", spot, properties }, surroundings);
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

  it("exits with 2 on an unknown role", async () => {
    assert.equal((await fetchScripts("--role", "prolog")).code, 2);
  });

  it("is fetched by a startup script that passes shellcheck", () => {
    const shellcheck = join(CHECKOUT, ".tools/shellcheck/bin/shellcheck");
    assert.equal(execFileSync(shellcheck, ["-"], { input: STARTUP_SCRIPT, encoding: "utf8" }), "");
  });
});
