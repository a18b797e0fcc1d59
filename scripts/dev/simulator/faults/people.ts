import { compressHostlist } from "../../../../shared/core/slurm/hostlist.ts";
import { nodeNames } from "../../../../shared/core/slurm/names.ts";
import type { NodeUpdate, User } from "../../../../emulator/slurm/model.ts";
import { NEVER_NODES, ZONES } from "../sites.ts";
import { noteOrderedEnd } from "../checks/lost-state.ts";
import type { Fault, Stage } from "../stage.ts";

/** Known to Slurm, and named much like ours, but not in the configuration. */
export const OTHER_NODES = ["login-0", "sim-own-0"];
export const PLAIN_REASONS = ["bad disk", "link State=down", "Not responding since Monday"] as const;

/**
 * A person's Reasons that read like Slurm's or ours. Only the user shows otherwise, and root could also be a node's
 * daemon.
 */
const LOOK_ALIKES = [
  { state: "down", reason: "Not responding", user: "root" },
  { state: "down", reason: "ResumeTimeout reached", user: "root" },
  { state: "down", reason: "slurmburst:quota Keep this one out", user: "root" },
  { state: "drain", reason: "Epilog error", user: "root" },
  { state: "drain", reason: "Low RealMemory", user: "root" },
  { state: "drain", reason: "Kill task failed", user: "operator" },
  { state: "drain", reason: "slurmburst:vm-stopped The node's VM was shut down", user: "operator" },
] as const;

function administer(update: (stage: Stage) => NodeUpdate & { user?: User }): Fault {
  return (stage) => {
    const { cluster, chance, witness } = stage;
    const nodes = cluster.slurm.nodes();
    const awake = nodes.filter(({ flags }) => !flags.includes("POWERED_DOWN"));
    const node = chance.oneOf(awake.length > 0 && chance.is(0.7) ? awake : nodes);
    const change = update(stage);
    if (!node || !cluster.slurm.isRunning) return false;
    if (cluster.slurm.administer([node.name], change, change.user ?? "root").length > 0) return false;
    cluster.note("admin", `${node.name}: ${JSON.stringify(change)}`);
    if (change.state.startsWith("power_down")) noteOrderedEnd(stage, node.name);
    if (change.state === "power_up" && node.job !== undefined) witness.poweredUpBusy.add(node.name);
    if ("reason" in change) witness.takenOutAtMs.set(node.name, witness.nowMs);
    if ("reason" in change)
      witness.marks.set(node.name, {
        reason: change.reason,
        user: change.user,
        isDrain: change.state === "drain",
        atMs: witness.nowMs,
        isReported: false,
      });
    else if (change.state !== "power_up") witness.marks.delete(node.name);
    return true;
  };
}

export const PEOPLE_FAULTS: Record<string, Fault> = {
  "administrator's DOWN": administer(({ chance }) => ({ state: "down", reason: chance.oneOf(PLAIN_REASONS) })),
  "administrator's DRAIN": administer(({ chance }) => ({ state: "drain", reason: chance.oneOf(PLAIN_REASONS) })),
  "administrator's Reason reads as automatic": administer(({ cluster, chance }) => ({
    ...chance.oneOf<NodeUpdate & { user: User }>(LOOK_ALIKES),
    // Slurm 22.05 puts every Reason under root at a reconfigure, so there root would prove nothing, and another user is
    // needed.
    ...(!cluster.slurm.traits.keepsReasonUsers && { user: "operator" }),
  })),
  "administrator's resume": administer(() => ({ state: "resume" })),
  "administrator's power-down": administer(({ chance }) => ({
    state: chance.oneOf(["power_down", "power_down_force"] as const),
  })),
  "administrator's power-up": administer(() => ({ state: "power_up" })),
  "job cancelled": ({ cluster, chance }) => {
    const job = chance.oneOf(
      cluster.slurm.jobs().filter(({ state }) => state === "CONFIGURING" || state === "RUNNING"),
    );
    if (!job || !cluster.slurm.isRunning) return false;
    return cluster.slurm.cancel(job.id);
  },
  hold: ({ cluster, chance, witness, lasting }) => {
    const name = chance.oneOf(cluster.vms())?.name;
    if (name === undefined || witness.heldSinceMs.has(name)) return false;
    const publish = (): void => cluster.setControls({ held: compressHostlist(witness.heldSinceMs.keys()) });
    witness.heldSinceMs.set(name, witness.nowMs);
    publish();
    return lasting(chance.seconds(60, 300), () => {
      witness.heldSinceMs.delete(name);
      publish();
    });
  },
  pause: ({ cluster, chance, lasting }) => {
    cluster.setControls({ isPaused: true });
    lasting(chance.seconds(10, 120), () => cluster.setControls({ isPaused: false }));
  },
  "second VM for a node": ({ cluster, chance }) => {
    const first = chance.oneOf(
      [...cluster.serving.values()].filter(({ name }) => cluster.compute.vms(name).length === 1),
    );
    const zone = ZONES.find((each) => each !== first?.zone);
    if (!first || !zone || cluster.slurm.node(first.name)?.address !== first.address) return false;
    // A TPU's worker may have a stray VM of its name there.
    if (cluster.compute.vms(first.name).some((vm) => vm.zone === zone)) return false;
    cluster.compute.addVm({ name: first.name, zone, cluster: cluster.name, ageMs: chance.oneOf([0, 3_600_000]) });
    return true;
  },
  "stray VM": ({ cluster, chance, witness }) => {
    const { config } = cluster.loaded;
    const isFree = (name: string): boolean =>
      cluster.compute.vms(name).length === 0 && cluster.slurm.node(name)?.job === undefined;
    const idle = Object.values(config.nodeset).flatMap((nodeset) => nodeNames(config, nodeset).slice(1));
    const name = chance.oneOf([...idle, ...NEVER_NODES].filter(isFree));
    if (name === undefined) return false;
    const vm = cluster.compute.addVm({ name, zone: chance.oneOf(ZONES), cluster: cluster.name, status: "TERMINATED" });
    const story = witness.storyOf(vm);
    if (story) story.isHarmed = true;
    return true;
  },
};

/** VMs that look like the cluster's in every way but one. */
export function addBystanders({ cluster, chance }: Stage): void {
  const zone = ZONES[0];
  cluster.compute.addVm({ name: "sim-own-1", zone, cluster: cluster.name });
  cluster.compute.addVm({ name: "sim-controller", zone, cluster: cluster.name });
  cluster.compute.addVm({
    name: "sim-login-0",
    zone,
    labels: { slurm_cluster_name: cluster.name, slurm_instance_role: "login" },
  });
  if (chance.is(0.1)) cluster.compute.addVm({ name: "sim-cpu-3", zone, cluster: "sim-cpu" });
}
