import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { ownFile } from "../../../shared/adapters/own-files.ts";

const HERE = ownFile("scripts/dev/lab");
/** Filled by build-roots.sh. */
const ROOTS = ownFile(".tools/hosts");
/** Enough for systemd, slurmd and small jobs. */
const QEMU_MEMORY_MB = 768;
/** Units that a cluster does not need. Each costs an emulated host seconds of its boot. */
const MASKED_UNITS = [
  ...["serial-getty@ttyS0", "getty-static", "getty@tty1", "ldconfig", "rpc-statd-notify"].map(
    (name) => `${name}.service`,
  ),
  ...["sysusers", "journal-catalog-update", "update-done", "random-seed"].map((name) => `systemd-${name}.service`),
  "timers.target",
  "nfs-client.target",
];

/** A container is quick, but has no control groups for Slurm, no NFS client and no power button. */
export type HostKind = "container" | "qemu";

export interface HostPlan {
  kind: HostKind;
  address: string;
  /** A folder of the host's own. A container that boots on it again finds its files there. */
  disk: string;
  /** The folders that the controller exports. */
  shared: string;
  /** The file that is a controller's state disk. */
  stateDisk?: string;
  /** For every unit of the host. */
  variables: Record<string, string>;
}

/** One boot of a host with systemd as its first process. */
export class Host {
  /** Resolves when the host is off. */
  readonly ended: Promise<unknown>;
  readonly #plan: HostPlan;
  readonly #process: ChildProcess;

  constructor(plan: HostPlan) {
    const { kind, address, disk, shared, variables } = plan;
    const mac = ["02:00", ...address.split(".").map((part) => Number(part).toString(16).padStart(2, "0"))].join(":");
    const layers = [join(HERE, "container"), join(HERE, "guest"), join(ROOTS, "nss"), join(ROOTS, "base")].join(":");
    const args = [
      ...(kind === "qemu" ? [disk, ROOTS, String(QEMU_MEMORY_MB), mac] : [disk, shared, layers, mac]),
      ...Object.entries(variables).map(([name, value]) => `systemd.setenv=${name}=${value}`),
      ...MASKED_UNITS.map((unit) => `systemd.mask=${unit}`),
    ];
    this.#plan = plan;
    this.#process = spawn(join(HERE, `${kind}.sh`), args, {
      env: { ...process.env, LAB_STATE_DISK: plan.stateDisk },
      stdio: ["pipe", "ignore", "inherit"],
    });
    this.ended = once(this.#process, "exit");
  }

  get #isOn(): boolean {
    return this.#process.exitCode === null && this.#process.signalCode === null;
  }

  /** Runs a line of bash in a container's login shell, and returns what it printed. */
  async run(command: string, user = "root"): Promise<string> {
    if (this.#plan.kind === "qemu") throw new Error("Only Slurm's jobs can run commands on a qemu host.");
    const { pid } = this.#process;
    const systemd = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").trim();
    // Until systemd runs, the child may be a command in this machine's own namespaces.
    if (readFileSync(`/proc/${systemd}/comm`, "utf8") !== "systemd\n") throw new Error("The host has yet to boot.");
    const { variables } = this.#plan;
    const login = ["runuser", "--login", `--whitelist-environment=${Object.keys(variables).join(",")}`, user];
    const env = { ...variables, PATH: "/usr/sbin:/usr/bin" };
    const args = ["--all", "--target", systemd, "--", ...login, "--command", command];
    return (await promisify(execFile)("nsenter", args, { env })).stdout.trim();
  }

  /** Begins an orderly shutdown, as Compute does for a stop, a preemption and a delete. */
  pressPowerButton(): void {
    if (!this.#isOn) return;
    if (this.#plan.kind === "qemu") this.#process.stdin?.write("system_powerdown\n");
    // A host that is still booting or already going ignores the button, and then loses its power.
    else this.run("systemctl poweroff").catch(() => {});
  }

  async cutPower(): Promise<void> {
    this.#process.kill("SIGKILL");
    await this.ended;
  }

  /** The host's journal, also after it is off. */
  async journal(): Promise<string> {
    const { kind, disk } = this.#plan;
    if (kind === "qemu") return readFileSync(join(disk, "console.log"), "utf8");
    const args = [join(ROOTS, "base"), "--", "journalctl", "--directory=/mnt", "--merge"];
    const script = 'mount --bind "$0" "$1/mnt" && exec chroot "$1" "${@:3}"';
    const argv = ["--mount", "bash", "-c", script, join(disk, "upper/var/log/journal"), ...args];
    return (await promisify(execFile)("unshare", argv, { maxBuffer: Infinity })).stdout;
  }
}
