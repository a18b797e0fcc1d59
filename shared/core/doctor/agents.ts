import type { Config } from "../config/types.ts";
import { hasBackup, LEASE_LAPSED_MS, STANDBY_NOTE_MS, type StandbyNote } from "../controller/lease.ts";
import type { SlurmSettings } from "./controller.ts";
import { type Finding, fail, ok, problemsOr, warn } from "./finding.ts";

/** A standby may miss two notes. */
const NOTE_FRESH_MS = 3 * STANDBY_NOTE_MS;

/** The two agents of a cluster with a backup controller, from their objects in the bucket. */
export function judgeAgents(
  lease: { holder?: string; ageMs: number } | undefined,
  standby: (StandbyNote & { ageMs: number }) | undefined,
): Finding[] {
  if (!lease) {
    const cure = "Give slurm.conf a SlurmctldHost line for each controller, and run this release's agent on both.";
    return [warn("No agent has taken the lease, so none takes over by itself.", cure)];
  }
  if (lease.holder === undefined || lease.ageMs > LEASE_LAPSED_MS) {
    const cure = "Run `scontrol ping`, and read agent.log on the first host that is UP. A takeover may be under way.";
    return [fail("No agent is active.", cure)];
  }
  const active = ok(`The agent on ${lease.holder} is active.`);
  if (!standby || standby.host === lease.holder || standby.ageMs > NOTE_FRESH_MS) {
    const cure = "Start the other controller, and `slurmburst-agent` on it.";
    return [active, warn("No agent stands by, so none would take over.", cure)];
  }
  const { host, sharesSpool, hasFiles } = standby;
  const problems = [
    !sharesSpool &&
      warn(
        `The agent on ${host} has a spool of its own, so a takeover loses what the spool holds.`,
        "On both hosts, run `slurmburst controller install --start --spool DIR` with one folder on the shared disk.",
      ),
    !hasFiles &&
      warn(
        `Slurm's generated files on ${host} are not the primary's, so a takeover could end jobs.`,
        `If this lasts, read agent.log on ${host}, and remove slurmburst-files-serial beside its slurm.conf.`,
      ),
  ];
  return [active, ...problemsOr(problems, `The agent on ${host} stands by.`)];
}

export function judgeUnnamedBackup(settings: SlurmSettings, config: Config): Finding[] {
  const backup = settings.get("SlurmctldHost[1]");
  if (backup === undefined || hasBackup(config)) return [];
  const cure = "Set slurm_backup_controller_name, and only then run an agent there too.";
  return [warn(`Slurm has the backup controller ${backup}, of which the agent and new VMs do not know.`, cure)];
}
