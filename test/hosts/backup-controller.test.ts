import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { tokenOf } from "../../emulator/local/shell-env.ts";
import { directBlobs } from "../../emulator/storage/direct.ts";
import { checkAgents } from "../../scripts/cli/doctor/deployment-checks.ts";
import type { Host } from "../../scripts/dev/lab/host.ts";
import { systemClock } from "../../shared/adapters/system-clock.ts";
import { LEASE } from "../../shared/core/controller/lease.ts";
import { OBJECTS } from "../../shared/core/deployment/resources.ts";
import { settingsFor, until, useSite } from "./lab.ts";

const [PRIMARY, BACKUP, BACKUP_ADDRESS] = ["lab-controller", "lab-backup-controller", "10.128.0.3"];
const withBackup = (nodesets: Record<string, object>) =>
  settingsFor(nodesets, { slurm_backup_controller_name: BACKUP, slurm_backup_controller_ip: BACKUP_ADDRESS });

/** Slurm's state and the spool beside it move to a folder that both hosts have, as they would to a file server. */
const SHARE_STATE = `set -e
systemctl stop slurmburst-agent slurmctld
mv /var/spool/slurm /run/shared/slurm && ln -s /run/shared/slurm /var/spool/slurm
sed -i '/^SlurmctldHost=/a SlurmctldHost=${BACKUP}(${BACKUP_ADDRESS})\\nSlurmctldTimeout=15' /etc/slurm/slurm.conf
systemctl start slurmctld slurmburst-agent`;
/** What an agent logs when it begins and ends a turn, and what it logs outside one. */
const [BEGINS, ENDS] = [/is now the active one/, /no longer the active one|The agent is starting/];
const AS_STANDBY = /^(Standing by|Serving status|Copied Slurm's|Gave up the lease|Loaded a changed|Can(not)? )/;

describe("a primary and a backup controller", function () {
  const site = useSite(this, withBackup({ cpu: {} }), "container");
  let backup: Host;
  let running: string;

  const roleOf = async (host: Host) =>
    JSON.parse(await host.run("curl -fsS localhost:9780/api/agent").catch(() => "{}")).role;
  const job = (id: string, field: string) => backup.run(`squeue -h --states=all --jobs=${id} --Format=${field}:0`);
  const submit = (partition: string, script: string) =>
    backup.run(`sbatch --parsable --chdir=/home -p ${partition} --wrap '${script}'`);
  // Only this check of doctor's, since the lab's hosts have no way to most of the services that it asks.
  const agentsByDoctor = async () =>
    (
      await checkAgents({
        blobs: directBlobs(site.lab.cloud.storage, "gs://lab-bucket/lab", tokenOf("controller")),
        clock: systemClock,
      })
    ).map(({ status, detail }) => `${status}: ${detail}`);
  const logOf = (disk: string) =>
    readFileSync(join(site.lab.dir, "hosts", disk, "upper/var/log/slurm/agent.log"), "utf8")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));

  it("has one agent stand by, which gets Slurm's files after an edit", async () => {
    // Without this the first agent would wait out a lease that it cannot see.
    site.lab.cloud.storage.put("lab-bucket", `lab/${OBJECTS.lease}`, LEASE.encode({}));
    await site.root(SHARE_STATE);
    const files = await site.root("tar -cz -C /etc/slurm $(cd /etc/slurm; echo *.conf) | base64 -w0");
    backup = await site.lab.bootBackup(`ln -s /run/shared/slurm /var/spool/slurm
mkdir -p /etc/slurm && base64 -d <<<${files} | tar -xz -C /etc/slurm`);
    await until("the backup's agent stands by", async () => (await roleOf(backup)) === "standby");
    await until("the primary's agent is active", async () => (await roleOf(site.lab.controller)) === "active");
    assert.match(await backup.run("curl -fsS localhost:9780/metrics"), /^slurmburst_agent_active\S* 0$/m);

    await site.lab.deploy(withBackup({ cpu: {}, late: {} }));
    await until("the backup has the new node", async () =>
      (await backup.run("cat /etc/slurm/cloud.conf")).includes("NodeName=lab-late-0"),
    );
    running = await submit("late", "touch begun; until [ -e end ]; do sleep 1; done");
    await until("the job has begun", async () => backup.run("test -e /home/begun && echo yes").catch(() => false));
    // A change to a job makes Slurm save its state, which a takeover starts from.
    await backup.run(`scontrol update job=${running} comment=has-begun`);
    await until("Slurm has saved the job", () =>
      backup.run("grep -c has-begun /var/spool/slurm/state/job_state").catch(() => false),
    );
  });

  it("gives a new job its VM after the primary is killed, while the running one goes on", async () => {
    await site.lab.controller.cutPower();
    await until("the backup's slurmctld answers", () => backup.run("sinfo -h").catch(() => false));
    const id = await submit("cpu", "hostname >ran-on");
    await until("the new job has completed", async () => (await job(id, "State")) === "COMPLETED");
    assert.equal(await backup.run("cat /home/ran-on"), "lab-cpu-0");
    assert.equal(await job(running, "State"), "RUNNING");
    await until("the backup's agent has given Slurm the new VM's address", () =>
      logOf(`backup-${BACKUP}`).some(
        ({ message, nodes }) => /Gave Slurm the addresses/.test(message) && nodes === "lab-cpu-0",
      ),
    );
    await until("status names the backup", async () =>
      (await backup.run("set -a; . /etc/slurm/slurmburst-agent.env; slurmburst status")).includes(
        `Active agent: on ${BACKUP}`,
      ),
    );
    assert.deepEqual(await agentsByDoctor(), [
      `ok: The agent on ${BACKUP} is active.`,
      "warn: No agent stands by, so none would take over.",
    ]);
  });

  it("keeps an edit for the primary, which takes the lease back when it returns", async () => {
    await site.lab.deploy(withBackup({ cpu: {}, late: {}, last: {} }));
    await until("the edit waits", async () =>
      (await backup.run("cat /var/log/slurm/agent.log")).includes("Edits wait until the primary is back"),
    );
    assert.doesNotMatch(await backup.run("cat /etc/slurm/cloud.conf"), /lab-last-0/);

    await site.lab.bootController();
    await until("the primary has applied the edit, and the backup has its files", async () =>
      (await backup.run("cat /etc/slurm/cloud.conf")).includes("NodeName=lab-last-0"),
    );
    const both = [`ok: The agent on ${PRIMARY} is active.`, `ok: The agent on ${BACKUP} stands by.`];
    await until("doctor sees both agents", async () => (await agentsByDoctor()).join() === both.join());
    await backup.run("touch /home/end");
    await until("the first job has completed", async () => (await job(running, "State")) === "COMPLETED");
    assert.equal(await job(running, "RestartCnt"), "0");
    assert.equal(site.lab.boots.filter(({ name }) => name === "lab-late-0").length, 1);
  });

  it("had one agent act at a time, all in one epoch", () => {
    const lines = [logOf(`1-${PRIMARY}`), logOf(`backup-${BACKUP}`)]
      .flatMap((log, at) => log.map((line) => ({ ...line, by: [PRIMARY, BACKUP][at] })))
      // The hosts of the lab share one clock.
      .sort((a, b) => a.time.localeCompare(b.time));
    assert.equal(lines.filter(({ message }) => message === "Began a new epoch").length, 1);
    const turns: string[] = [];
    const hasEnded = new Set([BACKUP]);
    for (const { by, message } of lines.slice(lines.findIndex((line) => BEGINS.test(line.message)))) {
      if (BEGINS.test(message)) {
        if (by === PRIMARY) assert.ok(hasEnded.has(BACKUP), "The primary began before the backup had stopped.");
        if (turns.at(-1) !== by) turns.push(by);
        hasEnded.delete(by);
      } else if (ENDS.test(message)) hasEnded.add(by);
      else if (by !== turns.at(-1) || hasEnded.has(by)) assert.match(message, AS_STANDBY, `${by} acted out of turn.`);
    }
    assert.deepEqual(turns, [PRIMARY, BACKUP, PRIMARY]);
  });
});
