import assert from "node:assert/strict";
import { settingsFor, USER, until, useSite } from "./lab.ts";

const NODESETS = { cpu: {} };
const NODE = "lab-cpu-0";
const PASSWORD = String.raw`a b#c\d'$(e)\\`;

describe("a department's cluster, which opts in to accounting and a state disk while it runs", function () {
  const site = useSite(this, settingsFor(NODESETS), "container");
  const settingsWith = (accounting: unknown) => settingsFor(NODESETS, { controller: { accounting, state_disk: true } });

  /** A job that writes to a file that it holds open, before and after `finish`. */
  async function begin(options = ""): Promise<string> {
    const script = "exec >job-$SLURM_JOB_ID; echo began; until rm finish; do sleep 1; done 2>/dev/null; echo ended";
    const id = await site.submit(script, `-p cpu ${options}`);
    await until("the job has begun", () => site.read(`job-${id}`) === "began\n");
    return id;
  }

  async function finish(id: string): Promise<void> {
    await site.lab.vm(NODE).host.run(`touch /home/${USER}/finish`);
    await untilAccounted(id);
    assert.deepEqual([site.read(`job-${id}`), await site.job(id, "RestartCnt")], ["began\nended\n", "0"]);
  }

  const sacct = (id: string, fields: string) => site.user(`sacct -nPX -j ${id} -o ${fields}`);
  const untilAccounted = (id: string) =>
    until(`sacct has job ${id} as completed`, async () => (await sacct(id, "State").catch(String)) === "COMPLETED");
  const setting = (key: string) => site.root(`scontrol show config | sed -n 's/^${key} *= //Ip'`);

  async function reboot(settings: object): Promise<void> {
    await site.lab.deploy(settings);
    site.lab.controller.pressPowerButton();
    await site.lab.controller.ended;
    await site.lab.bootController();
  }

  let first: string;

  it("starts accounting under a running job, keeps the site's own line, and leaves /home where the job has it", async () => {
    first = await begin();
    await site.root("echo PriorityWeightFairshare=77 >>/etc/slurm/slurm.conf");
    await reboot(settingsWith(true));
    const printed = await site.awaitStartupScript();
    assert.match(printed, new RegExp(`Power down these nodes: ${NODE}\\.`));
    assert.match(printed, /these steps failed: set_up_state_disk\./);
    await finish(first);
    assert.equal(await sacct(first, "User,NodeList"), `${USER}|${NODE}`);
    assert.deepEqual([await setting("PriorityWeightFairshare"), await setting("PriorityWeightQOS")], ["77", "10000"]);
  });

  it("moves its state to the disk once no node is up", async () => {
    await site.user("echo kept >thesis");
    await site.root(`set -e
      scontrol create reservation reservation=move nodes=ALL users=root starttime=now duration=infinite flags=ignore_jobs
      scontrol update nodename=ALL state=power_down`);
    await site.lab.vm(NODE).host.ended;
    // This spares the test the 30 s that the lab gives a VM to stop.
    site.lab.cloud.compute.faults.vanish(NODE);
    await until("the node is down", async () => (await site.node(NODE, "StateLong")) === "idle~");
    await reboot(settingsWith({ enforce: true }));
    await site.awaitController();
    await site.root("scontrol delete reservation=move");
    const folders = "/home /opt/apps /var/spool/slurm /var/lib/mysql /etc/slurm /mnt/state";
    assert.equal(await site.root(`stat --format=%d ${folders} | sort -u | wc -l`), "1");
    assert.equal(await site.user("cat thesis"), "kept");
    await untilAccounted(first);
  });

  it("enforces a QoS, counts fair share, and shows the QoS in status", async () => {
    await assert.rejects(site.submit("true", "-p cpu"), /Invalid account/);
    await site.root(`set -e; sacctmgr -i add qos short MaxWall=10 Flags=DenyOnLimit; sacctmgr -i add account ml
      sacctmgr -i add user ${USER} account=ml qos=normal,short defaultqos=normal`);
    await until("slurmctld knows the user", async () => (await site.user("sshare -nPU -o Account")) === "ml");
    await assert.rejects(site.submit("true", "-p cpu --qos=short -t 11"), /QOSMaxWallDurationPerJobLimit/);
    assert.match(await site.root("slurmburst status qos"), /^short\b/m);
  });

  it("lets a user submit from a login node, and ask sacct and `slurmburst why` there", async () => {
    site.addScript("login.d/users.sh", `id ${USER} || useradd --shell /bin/bash --uid 4321 ${USER}`);
    assert.equal(await site.root("ls -A /opt/apps"), "");
    await site.lab.deploy({ ...settingsWith({ enforce: true }), login: {} });
    const { host } = await site.lab.bootLogin();
    await until("the login node is ready", async () =>
      (await host.journal().catch(String)).includes("the login node is ready"),
    );
    const user = (command: string) => host.run(command, USER);
    await until("the agent has shared the command", async () =>
      (await site.root("cat /var/log/slurm/agent.log")).includes("The login nodes have this release's command"),
    );
    const id = await user("sbatch --parsable -p cpu -o from-login --wrap=whoami");
    await untilAccounted(id);
    const record = `sacct -nPX -j ${id} -o User,Account,NodeList,State`;
    assert.equal(await user(`cat from-login; ${record}`), `${USER}\n${USER}|ml|${NODE}|COMPLETED`);
    assert.equal(await host.run("systemctl is-active sackd"), "active");

    assert.match(await user(`slurmburst why ${id}`), new RegExp(`^Job ${id} .*completed`, "i"));
    const held = await user("sbatch --parsable -p cpu --hold --comment=later --wrap=true");
    // As in a shell that has the controller's variables. They lead to the lab's bucket, which must not be asked.
    const variables = await site.root("cat /etc/profile.d/slurmburst.sh");
    const story = await user(`${variables}; unset SLURM_CONF; slurmburst why ${held}`);
    assert.match(story, new RegExp(`^Job ${held} .*on hold.*Its comment: later[^]*This is what Slurm shows you.*$`));
    await assert.rejects(user("slurmburst status"), {
      code: 2,
      stderr: /a login node has only 'slurmburst why JOBID'/,
    });
    assert.equal(await user(`scancel ${held}; find /opt/apps /usr/local/libexec/slurmburst -writable`), "");
    await host.cutPower();
  });

  it("starts slurmctld while slurmdbd is down, and records that time's job afterwards", async () => {
    await site.root("systemctl stop slurmdbd; systemctl restart slurmctld");
    const id = await begin();
    await site.root("systemctl start slurmdbd");
    await finish(id);
  });

  it("is destroyed and made anew on its disk under a running job, which completes", async () => {
    await site.root("useradd --create-home --uid 4322 newcomer");
    await until("the account is saved", async () =>
      (await site.root("cat /mnt/state/lab/accounts/shadow")).includes("newcomer"),
    );
    const id = await begin();
    const facts = `stat --format='%U %G %i' /home/*; cat /etc/exports.d/* /etc/slurm/slurm.conf; findmnt -no UUID /home
      sha256sum /etc/munge/munge.key`;
    const vmIds = () => site.lab.cloud.compute.vms(NODE).map((vm) => vm.id);
    const before = [await site.root(`touch /root/old-boot-disk; ${facts}`), vmIds()];
    // Slurm saves its state some seconds after a change.
    await site.user(`scontrol update job=${id} comment=has-begun`);
    await until("Slurm has saved the job as running", () =>
      site.root("grep -ao has-begun /var/spool/slurm/state/job_state | wc -l").then(Number),
    );

    await site.lab.replaceController();
    await site.awaitController();
    assert.deepEqual([await site.root(`set -e; [ ! -e /root/old-boot-disk ]; ${facts}`), vmIds()], before);
    assert.equal(await site.job(id, "State"), "RUNNING");
    await finish(id);
    assert.deepEqual([await sacct(id, "Account"), await sacct(first, "User")], ["ml", USER]);
  });

  it("moves to a database that the site names, whose password is only in slurmdbd.conf", async () => {
    const literal = PASSWORD.replaceAll(/[\\']/g, "\\$&");
    await site.root(`printf '%s\\n' [mysqld] skip-networking=0 port=3307 >/etc/mysql/conf.d/site.cnf
      mariadb <<'END'\nGRANT ALL ON theirs.* TO acct@'127.0.0.1' IDENTIFIED BY '${literal}'\nEND`);
    site.lab.cloud.secrets.set("projects/lab-project/secrets/db", Buffer.from(`${PASSWORD}\n`));
    const database = { host: "127.0.0.1", port: 3307, name: "theirs", user: "acct", password_secret: "db" };
    await reboot(settingsWith({ database }));
    await site.awaitController();
    const id = await begin();
    await finish(id);
    assert.equal(await site.root("mariadb -N theirs -e 'SELECT MAX(id_job) FROM lab_job_table'"), id);
    const search =
      "grep -rlF 'a b' /etc/slurm /var/log/slurm /run/startup-script /tmp | xargs grep -lF '$(e)' | xargs stat -c '%n %a'";
    assert.equal(await site.root(search), "/etc/slurm/slurmdbd.conf 600");
    assert.doesNotMatch(await site.root("journalctl --boot"), /\$\(e\)/);
  });
});
