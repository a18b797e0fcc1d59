import assert from "node:assert/strict";
import { execFile, spawnSync } from "node:child_process";
import { appendFileSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { installImage } from "../../emulator/local/image.ts";
import { serveMetadata } from "../../emulator/metadata/server.ts";
import { serveSecrets } from "../../emulator/secrets/server.ts";
import { NO_DNS, PrivateCluster } from "../../emulator/slurm/private-cluster.ts";
import { StorageModel } from "../../emulator/storage/model.ts";
import { serveStorage } from "../../emulator/storage/server.ts";
import { realTimeline } from "../../emulator/timeline.ts";
import { loginNodeMetadata } from "../../infra/login-metadata.ts";
import { testConfig } from "../support/config.ts";
import { until } from "../support/local-cluster.ts";

/**
 * slurmd and Slurm's commands meet in /run, so the login node gets one of its own. Before it has a configuration, an
 * unpacked slurmd must also find munge's socket and its plugins in their usual places.
 */
const OWN_MOUNTS = process.getuid?.() === 0 ? ["--mount"] : ["--mount", "--map-current-user", "--keep-caps"];
const ON_LOGIN_NODE = `set -e
mount -t tmpfs tmpfs /run
mkdir /run/munge
ln -s "$1" /run/munge/munge.socket.2
[ -z "$4" ] || mount -t overlay overlay -o "lowerdir=/usr/lib/\${4##*/}:$4" "/usr/lib/\${4##*/}"
PATH=$2 exec bash "$3"`;

if (spawnSync("unshare", [...OWN_MOUNTS, "mount", "-t", "tmpfs", "tmpfs", "/run"]).status === 0) {
  describe("a login node without sackd, beside a real slurmctld", function () {
    this.timeout(240_000);
    let dir, cluster;
    const servers: { close(): unknown }[] = [];

    before(async () => {
      dir = mkdtempSync(join(tmpdir(), "login-node-"));
      cluster = await PrivateCluster.create({ dir });
      await cluster.configure("");
      const included = ["SlurmctldParameters=enable_configless", `NodeName=n NodeAddr=${cluster.address} State=FUTURE`];
      writeFileSync(join(dir, "cloud.conf"), [...included, "PartitionName=included Nodes=n\n"].join("\n"));
      appendFileSync(cluster.confPath, "include cloud.conf\n");
      await cluster.startController();
    });
    after(async () => {
      await Promise.all(servers.map((server) => server.close()));
      await cluster.stop();
      rmSync(dir, { recursive: true });
    });

    it("waits for its key, gets slurm.conf with its includes, and stays on when a script fails", async () => {
      const config = testConfig({
        bucket_path: "gs://site/lab",
        munge_secret: "munge",
        slurm_bin_dir: cluster.programs.binDir,
        slurm_control_addr: cluster.address,
        slurm_control_host_port: /SlurmctldPort=(\d+)/.exec(readFileSync(cluster.confPath, "utf8"))?.[1],
        login: { zone: "us-central1-a", subnetwork: "own" },
      });
      const storage = new StorageModel(realTimeline);
      const submit = `${cluster.programs.binDir}/sbatch --hold --partition=included --job-name=from-login --wrap=true`;
      storage.put("site", "lab/slurm-login-script-a_sh", `#!/bin/sh\n${submit}`);
      storage.put("site", "lab/slurm-login-script-b_sh", "#!/bin/sh\nexit 3");
      const secrets = new Map<string, Buffer>();
      const metadata = loginNodeMetadata(config);
      const items = Object.entries(metadata).map(([key, value]) => ({ key, value }));
      const properties = { metadata: { items }, serviceAccounts: [{}] };
      const vm = { id: "1", name: "lab-login0", address: "10.0.0.7", spot: false, properties };
      const own = {
        metadata: await serveMetadata(vm, "demo", "login"),
        storage: await serveStorage(storage),
        secrets: await serveSecrets(secrets, ["login"]),
      };
      servers.push(...Object.values(own));
      const [bin, script] = [join(dir, "image"), join(dir, "startup-script")];
      installImage(bin);
      rmSync(join(bin, "slurmd"), { force: true });
      symlinkSync(cluster.programs.slurmd, join(bin, "slurmd"));
      writeFileSync(script, metadata["startup-script"]);
      const env = {
        ...NO_DNS,
        PATH: process.env.PATH,
        GCE_METADATA_HOST: own.metadata.host,
        SLURMBURST_ROOT: dir,
        SLURMBURST_STORAGE_ENDPOINT: own.storage.url,
        SLURMBURST_SECRETS_ENDPOINT: own.secrets.url,
      };
      const socket = join(dirname(cluster.mungeKeyPath), "munge.sock");
      const libraries = cluster.programs.pluginDir ? dirname(cluster.programs.pluginDir) : "";
      const argv = [...OWN_MOUNTS, "bash", "--norc", "-c", ON_LOGIN_NODE, "-", socket, bin, script, libraries];
      const boot = promisify(execFile)("unshare", argv, { env, cwd: dir, timeout: 200_000 });
      let shown = "";
      boot.child.stdout?.on("data", (text) => (shown += text));
      const ended = boot.catch((error) => error);

      await until("the console has the cause", () => /Could not read the munge key .* HTTP 404/.test(shown));
      secrets.set("projects/demo/secrets/munge", readFileSync(cluster.mungeKeyPath));
      const { code } = await ended;
      const log = readFileSync(join(dir, "var/log/slurmburst-boot.log"), "utf8");
      assert.match(shown, /Could not run the custom scripts: login.d\/b.sh ended with status 3.\n$/, log);
      assert.equal(code, 1);
      assert.equal(await cluster.run("squeue", ["--noheader", "--format=%j %P"]), "from-login included\n");
      assert.doesNotMatch(readFileSync(join(dir, "stand-ins.log"), "utf8"), /poweroff/);
    });
  });
}
