import type { Config } from "../config/types.ts";
import { isAtLeast, OLDEST_RELEASE } from "../slurm-conf/release.ts";
import { WEIGHTS_COUNT_FROM } from "../slurm-conf/weights.ts";
import { type Finding, fail, ok, problemsOr, skip, warn } from "./finding.ts";

/** What `scontrol show config` prints, by key. */
export type SlurmSettings = ReadonlyMap<string, string>;

export const HOOK_NAMES = {
  ResumeProgram: "slurmburst-resume",
  SuspendProgram: "slurmburst-suspend",
  ResumeFailProgram: "slurmburst-suspend",
} as const;

const RELOAD = "then run `scontrol reconfigure`.";

const SLURM_AUTH_FROM = "23.11";

function isListed(settings: SlurmSettings, key: string, word: string): boolean {
  return (settings.get(key) ?? "")
    .toLowerCase()
    .split(/\s*,\s*/)
    .includes(word.toLowerCase());
}

export function judgeSlurm(settings: SlurmSettings, hasPilots = false, weighsByCost = false): Finding[] {
  const version = settings.get("SLURM_VERSION") ?? "";
  const lists = (key: string, word: string): boolean => isListed(settings, key, word);
  const found = [
    !isAtLeast(version, OLDEST_RELEASE) &&
      fail(`Slurm ${version} is too old.`, `Upgrade to Slurm ${OLDEST_RELEASE} or later.`),
    !isAtLeast(version, "23.02") &&
      !lists("PrivateData", "cloud") &&
      fail(`Slurm ${version} hides powered-down nodes.`, `Add cloud to PrivateData, ${RELOAD}`),
    !isAtLeast(version, "23.11") &&
      !lists("CommunicationParameters", "NoAddrCache") &&
      warn(
        `Slurm ${version} may keep the address of a node's earlier VM.`,
        `Add NoAddrCache to CommunicationParameters, ${RELOAD}`,
      ),
    hasPilots &&
      !lists("SlurmctldParameters", "cloud_reg_addrs") &&
      fail(
        "Slurm cannot learn where a pilot runs.",
        "Add cloud_reg_addrs to SlurmctldParameters, then restart slurmctld.",
      ),
    weighsByCost &&
      !isAtLeast(version, WEIGHTS_COUNT_FROM) &&
      warn(
        `Slurm ${version} disregards weight_by_cost when it chooses among powered-down nodes.`,
        `Upgrade to Slurm ${WEIGHTS_COUNT_FROM} or later, or give each nodeset a partition of its own.`,
      ),
    lists("SlurmctldParameters", "idle_on_node_suspend") &&
      warn(
        "idle_on_node_suspend erases a person's DOWN or DRAIN when a node powers down.",
        `Remove it from SlurmctldParameters, ${RELOAD}`,
      ),
    settings.get("ReturnToService") === "2" &&
      warn(
        "With ReturnToService=2, a DOWN node returns to service when its slurmd registers.",
        `Set ReturnToService=0, ${RELOAD}`,
      ),
  ];
  return problemsOr(found, `Slurm ${version}, with suitable settings.`);
}

/**
 * A node installs the kind of key that `enable_slurm_auth` selects, and cannot join a controller that uses the other
 * kind.
 */
export function judgeAuth(settings: SlurmSettings, { enable_slurm_auth: isOn = false }: Config): Finding {
  const [version = "", type = ""] = [settings.get("SLURM_VERSION"), settings.get("AuthType")];
  if (isOn && !isAtLeast(version, SLURM_AUTH_FROM)) {
    return fail(
      `enable_slurm_auth is on, and Slurm ${version} has no auth/slurm.`,
      `Remove it, or upgrade to Slurm ${SLURM_AUTH_FROM} or later.`,
    );
  }
  const detail = `AuthType is ${type}, and enable_slurm_auth is ${isOn ? "on" : "off"}.`;
  if (isOn === (type === "auth/slurm")) return ok(detail);
  const cure = "Remove it, or set AuthType=auth/slurm and CredType=cred/slurm and restart every Slurm daemon.";
  return fail(detail, isOn ? cure : "Set `enable_slurm_auth: true`, so that nodes get slurm.key.");
}

export function judgeUserNames(settings: SlurmSettings): Finding {
  if (isListed(settings, "LaunchParameters", "enable_nss_slurm"))
    return ok("Jobs carry their users' names to the nodes.");
  return warn(
    "Without enable_nss_slurm, a user whom a node does not know has no name there.",
    "Unless the nodes have a directory of users, add it to your LaunchParameters, then restart slurmctld.",
  );
}

/** `runnable` holds those of the hooks' paths that are executable files. */
export function judgeHooks(settings: SlurmSettings, runnable: string[], mode: Config["mode"]): Finding[] {
  const found = Object.entries(HOOK_NAMES).map(([key, name]) => {
    const path = settings.get(key) ?? "(null)";
    if (!path.endsWith(`/${name}`)) {
      const detail = `${key} is ${path}, not ${name}.`;
      if (mode === "shadow") return warn(detail, "Nothing yet: the agent switches the hooks with `mode: active`.");
      return fail(detail, `Have slurm.conf include cloud.conf and set no ${key} of its own, ${RELOAD}`);
    }
    return (
      !runnable.includes(path) && fail(`${key} ${path} cannot be run.`, "Restart the agent, which writes the hooks.")
    );
  });
  return problemsOr(found, "Slurm calls slurmburst's three hooks.");
}

/**
 * `active` and `enabled` are what `systemctl is-active` and `is-enabled` print. Without a running systemd, `active` is
 * empty.
 */
export function judgeTimer({ active, enabled }: { active: string; enabled: string }, mode: Config["mode"]): Finding {
  if (active === "")
    return skip("systemctl gave no answer.", "Check by hand that nothing starts slurm-gcp's slurmsync.py.");
  const cure = "`sudo systemctl disable --now slurmcmd.timer`.";
  const isActive = active !== "inactive" && active !== "failed" && active !== "unknown";
  if (!isActive && enabled !== "enabled") return ok("slurm-gcp's slurmcmd.timer is not active.");
  const detail = `slurm-gcp's slurmcmd.timer ${isActive ? "is active" : "starts again at the next boot"}`;
  if (mode === "shadow") return warn(`${detail}.`, `Before you set \`mode: active\`, run ${cure}`);
  return fail(`${detail}, so two autoscalers would act on the same nodes.`, `Run ${cure}`);
}
