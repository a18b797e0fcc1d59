import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import {
  appendFileSync,
  existsSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type MigrateOptions, type Migration, migrate } from "../../../scripts/cli/migrate/migrate.ts";
import { parseConfig } from "../../../shared/core/config/reading/parse.ts";
import type { Config } from "../../../shared/core/config/types.ts";
import { InputError } from "../../../shared/core/machines/failure.ts";
import { COMPILE_CACHE } from "../../support/compile-cache.ts";
import { CLOUD_CONF, DATABASE_PASSWORD, writeToolkitSite } from "../../support/toolkit-site.ts";

const MAIN = join(import.meta.dirname, "../../../scripts/cli/main.ts");

describe("migrate", () => {
  let dir: string;
  let out: string;
  beforeEach(() => {
    dir = mkdtempSync(join(tmpdir(), "migrate-"));
    out = join(dir, "site-slurmburst.yaml");
  });
  afterEach(() => rmSync(dir, { recursive: true }));

  const hostEnv = (): Record<string, string> => ({ SLURM_CONF: join(dir, "etc/slurm.conf") });
  const run = (files: Record<string, string>, options: MigrateOptions = {}): Promise<Migration> =>
    migrate(writeToolkitSite(join(dir, "site"), files), { out, ...options }, hostEnv());
  const written = (): Config => parseConfig([{ name: "new.yaml", text: readFileSync(out, "utf8") }]).config;
  const slurmburst = (...args: string[]): { status: number | null; stdout: string; stderr: string } =>
    spawnSync(process.execPath, [MAIN, ...args], {
      cwd: dir,
      env: { ...COMPILE_CACHE, ...hostEnv() },
      encoding: "utf8",
    });
  /** The differences to decide on, beyond those that the site has as it is. */
  const added = async (files: Record<string, string>): Promise<string[]> => {
    const open = ({ differences }: Migration): string[] =>
      differences.filter((it) => !it.isExpected).map((it) => `${it.name} ${it.setting ?? "-"}: ${it.advice}`.trim());
    const usual = open(await run({ "cloud.conf": CLOUD_CONF }, { dryRun: true }));
    return open(await run(files)).filter((line) => !usual.includes(line));
  };

  it("names each group of slurm-gcp's login nodes, and makes no login block of it", async () => {
    const { cautions } = await run({ "login_group_configs/front.yaml": "group_name: front\n" });
    assert.match(cautions.join("\n"), /^login_group_configs\/front.yaml: these login nodes stay slurm-gcp's/m);
    assert.equal(written().login, undefined);
  });

  it("writes a private file that passes config check, with only the folder given", () => {
    writeToolkitSite(join(dir, "site"));
    const { status, stdout, stderr } = slurmburst("migrate", "site");
    assert.equal(status, 0, stderr);
    assert.match(stdout, /nothing was compared and no node size is pinned[^]*left out:[^]* slurmdbd_conf_tpl/);
    assert.equal(statSync(out).mode & 0o777, 0o600);
    assert.ok(!(stdout + readFileSync(out, "utf8")).includes(DATABASE_PASSWORD));
    assert.match(slurmburst("config", "check", "--config", out).stdout, /is valid: cluster lab, 3 nodesets, 7 nodes/);
  });

  it("changes only the mode, the bucket and the sizes", async () => {
    await run({});
    const before = JSON.parse(slurmburst("config", "show", "--json", "--config", "site").stdout) as object;
    const after: unknown = JSON.parse(slurmburst("config", "show", "--json", "--config", out).stdout);
    assert.deepEqual(after, { ...before, mode: "shadow", bucket_path: "gs://slurm-lab123-slurmburst/lab" });
  });

  it("prints the pins, and each difference with what to do", () => {
    writeToolkitSite(join(dir, "site"), { "cloud.conf": CLOUD_CONF });
    const { stdout } = slurmburst("migrate", "site", "--dry-run");
    assert.match(
      stdout,
      /cpu: CPUs=30 Boards=1 SocketsPerBoard=2 CoresPerSocket=15 ThreadsPerCore=1 RealMemory=238160\n/,
    );
    assert.match(stdout, /meant to make:[^]*SlurmctldParameters loses idle_on_node_suspend[^]*to decide on:/);
    assert.match(
      stdout,
      /partition tpu: DefMemPerCPU: 100 -> 3200\n +To keep it, set partitions.tpu.partition_conf.DefMemPerCPU to 100/,
    );
    assert.ok(!existsSync(out));
  });

  it("finds no difference in what jobs rely on", async () => {
    const { differences } = await run({ "cloud.conf": CLOUD_CONF });
    const others = differences.filter(({ setting = "" }) => !/Program$|^Topology(Plugin)?$/.test(setting));
    assert.deepEqual(
      others.map(({ name, setting }) => `${name} ${setting}`.trim()),
      ["SlurmctldParameters", "ReturnToService", "lab-rack-[0-1] Gres", "tpu DefMemPerCPU"],
    );
  });

  it("pins the size that Slurm has, over the configuration's and however it is written", async () => {
    const line =
      "nodename=DEFAULT state=cloud Sockets=4 \\\n corespersocket=35\nNodeName=lab-rack-1,lab-rack-0 RealMemory=9000 MemSpecLimit=100 Gres=gpu:4";
    const cloud = CLOUD_CONF.replace(/^NodeName=lab-rack.*/m, line);
    assert.deepEqual(await added({ "cloud.conf": cloud }), []);
    assert.deepEqual(written().nodeset.rack?.node_conf, {
      CPUs: "140",
      Boards: "1",
      SocketsPerBoard: "4",
      CoresPerSocket: "35",
      ThreadsPerCore: "1",
      RealMemory: "9000",
      MemSpecLimit: "100",
    });
  });

  it("names the nodes that one size for their nodeset would change", async () => {
    const cloud = CLOUD_CONF.replace(
      /^NodeName=lab-cpu-\[0-3\](.*)/m,
      "NodeName=lab-cpu-0$1 RealMemory=5\nNodeName=lab-cpu-[1-3]$1",
    );
    assert.match(
      (await added({ "cloud.conf": cloud })).join("\n"),
      /^lab-cpu-0 RealMemory: A nodeset has one size[^\n]*$/,
    );
    assert.equal(written().nodeset.cpu?.node_conf.RealMemory, "238160");
  });

  it("says where each edit by hand belongs", async () => {
    const cloud = `${CLOUD_CONF.replace("CPUs=30", "CPUs=30 Weight=9").replace("TreeWidth=128", "TreeWidth=64")}
      KillWait=5\nNodeName=desk\nNodeName=lab-cpu-4\nPartitionName=old Nodes=desk`;
    assert.deepEqual(await added({ "cloud.conf": cloud }), [
      "TreeWidth: It follows from cloud_parameters.tree_width. To keep it as it is, correct that.",
      "KillWait: slurmburst does not write this setting. To keep it, move its line to slurm.conf.",
      "lab-cpu-[0-3] Weight: To keep it, set nodeset.cpu.node_conf.Weight to 9.",
      "desk -: Jobs there would be lost. Move the line to slurm.conf.",
      "lab-cpu-4 -: Jobs there would be lost. Add their nodeset, or raise its node_count_dynamic_max.",
      "old -: Jobs there would be lost. Move the line to slurm.conf, or add it under partitions.",
    ]);
  });

  it("counts slurm.conf on both sides, where the last line wins", async () => {
    const cloud = CLOUD_CONF.replace("TreeWidth=128", "TreeWidth=64 KillWait=5");
    const slurm = "ReturnToService=2\nKillWait=5\nNodeName=desk\nInclude cloud.conf\nTreeWidth=7\n";
    assert.deepEqual(await added({ "cloud.conf": cloud, "slurm.conf": slurm }), []);
    const { differences } = await run({});
    assert.equal(differences.find(({ setting }) => setting === "ReturnToService")?.before, "2");
  });

  it("uses this host's cloud.conf, unless it is another cluster's", async () => {
    const options = { dryRun: true, slurmVersion: "24.11" };
    writeToolkitSite(join(dir, "etc"), { "cloud.conf": CLOUD_CONF });
    assert.equal((await run({}, options)).compared?.cloudConf, join(dir, "etc/cloud.conf"));
    writeFileSync(join(dir, "etc/cloud.conf"), "NodeName=other-cpu-0");
    assert.equal((await run({}, options)).compared, undefined);
  });

  it("takes the address of a controller behind a network attachment from its own file", async () => {
    const site = writeToolkitSite(join(dir, "site"), { "controller_addr.yaml": "slurm_control_addr: 10.9.0.7" });
    appendFileSync(join(site, "config.yaml"), "controller_network_attachment: projects/p/attachment\nfancy_thing: 1\n");
    const { cautions } = await migrate(site, { out }, hostEnv());
    assert.equal(written().slurm_control_addr, "10.9.0.7");
    assert.match(cautions.join(), /^fancy_thing: unknown key/);
  });

  it("can be repeated, and can check its own file again", async () => {
    const first = await run({ "cloud.conf": CLOUD_CONF });
    assert.deepEqual(await run({}), first);
    const again = await migrate(out, { dryRun: true, cloudConf: join(dir, "site/cloud.conf") }, hostEnv());
    assert.deepEqual([again.bucketPath, again.differences], [first.bucketPath, first.differences]);
  });

  it("checks its own file with the sizes that were edited in it", async () => {
    await run({ "cloud.conf": CLOUD_CONF });
    writeFileSync(out, readFileSync(out, "utf8").replace("238160", "200000"));
    const { pins, differences } = await migrate(
      out,
      { dryRun: true, cloudConf: join(dir, "site/cloud.conf") },
      hostEnv(),
    );
    const memory = differences.find(({ setting }) => setting === "RealMemory");
    assert.deepEqual([pins, memory?.name, memory?.before, memory?.after], [{}, "lab-cpu-[0-3]", "238160", "200000"]);
    assert.match(memory?.advice ?? "", /set nodeset.cpu.node_conf.RealMemory to 238160/);
  });

  it("warns of a hook in slurm.conf that would keep slurm-gcp at work", async () => {
    const slurm = "SuspendProgram=/old/suspend.py\ninclude cloud.conf\nresumeprogram=/old/resume.py\n";
    const { cautions } = await run({ "cloud.conf": CLOUD_CONF, "slurm.conf": slurm });
    assert.deepEqual(cautions.join().match(/slurm.conf sets \w+/g), ["slurm.conf sets ResumeProgram"]);
  });

  it("says so when the slurm.conf beside cloud.conf was not compared", async () => {
    const { cautions } = await run({ "cloud.conf": CLOUD_CONF, "slurm.conf": "include /elsewhere/cloud.conf" });
    assert.match(cautions.join(), /slurm.conf does not include .*write `include cloud.conf`/);
  });

  it("leaves an existing file as it is, and follows no link", async () => {
    writeFileSync(out, "mine");
    await assert.rejects(run({}), /exists, and was left as it is/);
    assert.equal(readFileSync(out, "utf8"), "mine");
    symlinkSync(join(dir, "elsewhere"), join(dir, "link"));
    await assert.rejects(run({}, { out: join(dir, "link") }), /exists/);
    assert.ok(!existsSync(join(dir, "elsewhere")));
  });

  for (const [what, files, options, message] of [
    [
      "a cloud.conf that is not there",
      {},
      { cloudConf: "/nowhere/cloud.conf" },
      /Cannot read \/nowhere.*Give --cloud-conf/,
    ],
    ["another cluster's cloud.conf", { "cloud.conf": "NodeName=x" }, {}, /cloud.conf defines no node of cluster lab/],
    [
      "a file that is not Slurm's",
      { "cloud.conf": "A=1\npassword: x" },
      {},
      /\(line 2 is not made of Key=value settings\)/,
    ],
    ["a broken hostlist", { "cloud.conf": "NodeName=lab-cpu-[0-" }, {}, /Cannot read .*cloud.conf/],
    ["slurm-gcp's own bucket folder", {}, { bucketPath: "gs://slurm-lab123/lab-files/" }, /would write over its files/],
    ["a bucket path that is none", {}, { bucketPath: "lab" }, /--bucket-path: .*gs:\/\/BUCKET\/FOLDER/],
    [
      "a wrong key",
      { "nodeset_configs/cpu.yaml": "node_count_static: many" },
      {},
      /cpu.yaml: nodeset.cpu.node_count_static/,
    ],
  ] as const) {
    it(`refuses ${what}, and writes nothing`, async () => {
      await assert.rejects(run(files, options), (error) => error instanceof InputError && message.test(error.message));
      assert.deepEqual(readdirSync(dir), ["site"]);
    });
  }

  it("does not write a file that would become part of the old configuration", async () => {
    await assert.rejects(run({}, { out: join(dir, "site/nodeset_configs/new.yaml") }), /read together with the files/);
  });
});
