import assert from "node:assert/strict";
import { existsSync, globSync, mkdirSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import type { HostKind } from "../../scripts/dev/lab/host.ts";
import { Lab } from "../../scripts/dev/lab/lab.ts";
import { until as poll } from "../support/local-cluster.ts";

/** Generous, for two emulated hosts that boot on a busy machine: a passing test never waits this long. */
const WAIT_LIMIT_MS = 600_000;
const POLL_MS = 1000;
const TAIL_LINES = 60;
const LINE_CHARS = 1200;
const APPLIED = "Applied the configuration";
/** Only the controller has this account. */
export const USER = "researcher";

export const until: typeof poll = (what, probe) => poll(what, probe, { limitMs: WAIT_LIMIT_MS, pollMs: POLL_MS });

/** A configuration with one partition for each nodeset. The nodes are as small as a qemu host, and jobs share them. */
export function settingsFor(nodesets: Record<string, object>, more = {}) {
  const small = { machine_type: "n2-standard-2", threads_per_core: 1, node_conf: { RealMemory: 500, MemSpecLimit: 0 } };
  const partition_conf = { OverSubscribe: "FORCE:8", DefMemPerCPU: 60, SuspendTime: 3600 };
  const entries = Object.entries(nodesets);
  return {
    fast_start: true,
    tuning: { report_seconds: 5 },
    cloud_parameters: { resume_timeout: 900 },
    nodeset: Object.fromEntries(entries.map(([name, own]) => [name, { ...small, node_count_dynamic_max: 1, ...own }])),
    partitions: Object.fromEntries(entries.map(([name]) => [name, { partition_nodeset: [name], partition_conf }])),
    ...more,
  };
}

const STATE_COMMANDS = {
  Nodes: `scontrol show nodes | grep -oE '\\b((NodeName|State|BootTime)=\\S+|Reason=.*)' | paste -s |
    sed 's/\\tNodeName=/\\n/g; s/^NodeName=//' | grep -v 'State=IDLE+CLOUD+POWERED_DOWN' | cut -c-200`,
  Jobs: "squeue --noheader --states=all --sort=i --Format='JobArrayID: ,State: ,NodeList: ,Reason: ,RestartCnt: ,Comment:0' | tail -n 5 | cut -c-200",
  slurmctld: "tail -n 6 /var/log/slurm/slurmctld.log | cut -c-180",
  Agent: "tail -n 3 /var/log/slurm/agent.log | cut -c-300",
};

/** The end of a text, on one line. */
function oneLine(text: string): string {
  return text.trim().replaceAll("\n", " | ").replaceAll(/\s+/g, " ").slice(-LINE_CHARS);
}

/** A lab, and what its administrator and its one user do. */
export class Site {
  lab!: Lab;
  #lastSeen = "nothing";

  root = (command: string) => this.#run(command, "root");
  user = (command: string) => this.#run(command, USER);

  async #run(command: string, user: string): Promise<string> {
    this.#lastSeen = `${oneLine(command)} gave no answer`;
    const printed = await this.lab.controller.run(command, user);
    this.#lastSeen = `${oneLine(command)} printed "${oneLine(printed)}"`;
    return printed;
  }

  /** Adds to a failure what was last seen, and what Slurm has now. It takes few lines, as they end the run's output. */
  async explain(error: Error): Promise<void> {
    const lines = [`Last seen: ${this.#lastSeen}`];
    for (const [title, command] of Object.entries(STATE_COMMANDS))
      lines.push(`${title}: ${oneLine(await this.root(command).catch(String))}`);
    error.stack = [error.stack, ...lines].join("\n    ");
  }

  /** A file in the user's home, or nothing. */
  read(name: string): string {
    const path = join(this.lab.dir, "shared/home", USER, name);
    return existsSync(path) ? readFileSync(path, "utf8") : "";
  }

  /** `path` is as on a node, such as `prolog.d/a.sh`. The next deployment uploads it. */
  addScript(path: string, body: string): void {
    const file = join(this.lab.dir, "scripts", path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, `#!/bin/bash\n${body}\n`);
  }

  submit(script: string, options: string): Promise<string> {
    return this.user(`sbatch --parsable ${options} <<'END'\n#!/bin/bash\n${script}\nEND`);
  }

  job(id: string, field: string): Promise<string> {
    return this.root(`squeue --noheader --states=all --jobs=${id} --Format=${field}:0`);
  }

  node(name: string, field: string): Promise<string> {
    return this.root(`sinfo --noheader --nodes=${name} --Format=${field}:0`);
  }

  /** Whether Slurm requeued the job for the loss of its node, which it does only for one that has not ended. */
  async wasRunningAtLoss(id: string): Promise<boolean> {
    return (await this.root("cat /var/log/slurm/slurmctld.log")).includes(`requeue job JobId=${id} due to failure`);
  }

  /**
   * Deals the node's VM a blow, and returns once its audit event has failed the node. No sync pass runs meanwhile: one
   * that came first would see only that the VM is stopping, and put that into its jobs' comments.
   */
  async interrupt(node: string, blow: () => unknown): Promise<void> {
    const failures = () =>
      readFileSync(join(this.lab.dir, "log/functions.log"), "utf8")
        .split("\n")
        .filter((line) => line.includes('"event":"failed"') && line.includes(`"nodes":"${node}"`)).length;
    await this.lab.cloud.parts.stop("scheduler");
    const before = failures();
    blow();
    await until(`the audit event has failed ${node}`, () => failures() > before);
    await this.lab.cloud.parts.start("scheduler");
  }

  async agentLog() {
    const lines = (await this.root("cat /var/log/slurm/agent.log")).split("\n");
    return lines.map((line) => JSON.parse(line));
  }

  /** Returns what the startup script has printed in this boot, once it has ended. */
  async awaitStartupScript(): Promise<string> {
    const state = "systemctl show --property=SubState,ExecMainExitTimestampMonotonic google-startup-scripts";
    await until("the startup script has ended", async () =>
      /Monotonic=[1-9]/.test(await this.root(state).catch(() => "")),
    );
    return this.root("journalctl --sync; journalctl --boot --unit=google-startup-scripts");
  }

  /** Until the startup script has ended well, and the agent runs Slurm on the present configuration. */
  async awaitController(): Promise<void> {
    assert.match(await this.awaitStartupScript(), /the controller is ready/);
    await until("the agent has applied the configuration", async () =>
      (await this.root("tac /var/log/slurm/agent.log | sed '/The agent is starting/q'")).includes(APPLIED),
    );
  }

  /** Deploys an edit, and returns the agent's verdict on it. */
  async deploy(settings: object) {
    const before = (await this.agentLog()).length;
    await this.lab.deploy(settings);
    return until("the agent has dealt with the edit", async () =>
      (await this.agentLog()).slice(before).find(({ alert, message }) => alert || message === APPLIED),
    );
  }
}

/** Boots a controller before a suite's tests. They share it, and stop at the first failure, whose logs are printed. */
export function useSite(suite: Mocha.Suite, settings: object, kind: HostKind): Site {
  const site = new Site();
  let hasPassed = false;
  suite.timeout(3 * WAIT_LIMIT_MS).bail(true);
  suite.beforeAll(async () => {
    site.lab = await Lab.start(mkdtempSync(join(tmpdir(), "lab-")), settings, kind);
    await site.awaitController().catch(async (error: Error) => {
      await site.explain(error);
      throw error;
    });
    await site.root(`useradd --create-home --shell /bin/bash --uid 4321 ${USER}`);
    if (kind === "container") await site.root(WITHOUT_CGROUPS);
  });
  suite.afterEach(async function () {
    hasPassed = this.currentTest?.state === "passed";
    if (this.currentTest?.err) await site.explain(this.currentTest.err);
  });
  suite.afterAll(async () => {
    if (!hasPassed && site.lab) await printLogs(site.lab);
    await site.lab?.close();
  });
  return site;
}

/** A container has no control groups to give Slurm, and sees all the processors of the machine. */
const WITHOUT_CGROUPS = `set -e; cd /etc/slurm
sed -i 's,proctrack/cgroup,proctrack/pgid,; s,gather/cgroup,gather/linux,; s,^TaskPlugin=.*,SlurmdParameters=config_overrides,' slurm.conf
echo CgroupPlugin=disabled >cgroup.conf
systemctl restart slurmctld`;

async function printLogs(lab: Lab): Promise<void> {
  const show = (title: string, text: string) =>
    console.log(`\n-- ${title}\n${text.trimEnd().split("\n").slice(-TAIL_LINES).join("\n")}`);
  for (const { name, host } of lab.boots) show(name, await host.journal().catch(String));
  const logs = ["log/{functions,iam}.log", "hosts/*-controller/upper/var/log/slurm/*.log"];
  for (const path of globSync(logs, { cwd: lab.dir })) show(path, readFileSync(join(lab.dir, path), "utf8"));
}
