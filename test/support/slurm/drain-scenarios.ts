import { isOld, leftover } from "./power-scenarios.ts";
import { SHORT_TIMEOUTS } from "./sites.ts";

/** The drains that Slurm sets itself, and what becomes of Reasons. */
export const DRAIN_SCENARIOS = [
  {
    title: "drains a node whose epilog fails",
    async run(site, node) {
      const id = await node.running();
      await site.failScript(node.name, "epilog");
      await site.cancel(id);
      await node.becomes("IDLE+DRAIN: Epilog error");
    },
  },
  {
    title: "keeps the drain of a failed epilog past the node's power-down",
    timers: SHORT_TIMEOUTS,
    async run(site, node) {
      const id = await node.running();
      await site.failScript(node.name, "epilog");
      await site.cancel(id);
      await node.becomes("IDLE+DRAIN+POWERED_DOWN: Epilog error");
      await node.leavesPending(await node.submit());
    },
  },
  {
    title: "drains a node whose prolog fails, requeues and holds the job, and a forced power-down lifts the drain",
    nodes: ["static"],
    async run(site, node) {
      await node.up();
      await site.failScript(node.name, "prolog");
      const id = await node.submit();
      await node.becomes("IDLE+DRAIN: Prolog error");
      await node.jobBecomes(id, "PENDING");
      await node.set("power_down_force");
      await node.becomes("IDLE+POWERING_DOWN: Prolog error");
      await node.set("resume");
      await site.slurm.startJobsNow([id]);
      await node.leavesPending(id);
      await site.release(id);
      await node.jobBecomes(id, "CONFIGURING");
    },
  },
  {
    title: "keeps a person's Reason when an epilog fails under their drain",
    async run(site, node) {
      const id = await node.running();
      await node.administer("drain", "mine");
      await site.failScript(node.name, "epilog");
      await site.cancel(id);
      await node.becomes("IDLE+DRAIN: mine");
    },
  },
  {
    title: "takes a resume for a node with too little memory once it is powering down",
    nodes: ["big"],
    async run(_site, node) {
      await node.poweringUp();
      await node.boot();
      await node.becomes(/^IDLE\+DRAIN\+INVALID_REG: Low RealMemory/);
      await node.set("power_down_force");
      await node.becomes(/^IDLE\+INVALID_REG\+POWERING_DOWN/);
      await node.set("resume");
      await node.becomes(/^IDLE\+POWERED_DOWN/);
    },
  },
  {
    title: "does not drain a DOWN node that registers with too little memory",
    nodes: ["big"],
    async run(site, node) {
      await node.poweringUp();
      await node.administer("down", "mine");
      await node.boot();
      await node.becomes(isOld(site) ? "DOWN+INVALID_REG: mine" : /^DOWN\+INVALID_REG: Low RealMemory/);
    },
  },
  {
    title: "sets a drained node DOWN when it reboots unasked, but only on 22.05",
    nodes: ["static"],
    async run(site, node) {
      await node.up();
      await node.administer("drain", "mine");
      await site.sleep(2000);
      await node.reboot();
      await node.is(`${isOld(site) ? "DOWN" : "IDLE"}+DRAIN: mine`);
    },
  },
  {
    title: "drains a node for `scontrol reboot ASAP`, and lifts the drain when it is back",
    nodes: ["static"],
    async run(site, node) {
      const id = await node.running();
      await node.administer("reboot_asap");
      await node.is("ALLOCATED+DRAIN+REBOOT_REQUESTED: Reboot ASAP");
      await site.sleep(2000);
      await site.cancel(id);
      await node.becomes("DOWN+DRAIN+REBOOT_ISSUED: Reboot ASAP : reboot issued");
      await node.stopSlurmd();
      await node.boot();
      await node.becomes(`IDLE${leftover(site, "Reboot ASAP : reboot issued")}`);
    },
  },
  {
    title: "keeps a reboot's Reason when an epilog fails before it, and the drain outlasts the reboot",
    nodes: ["static"],
    async run(site, node) {
      const id = await node.running();
      await node.administer("reboot");
      await site.failScript(node.name, "epilog");
      await site.sleep(2000);
      await site.cancel(id);
      await node.becomes("DOWN+DRAIN+REBOOT_ISSUED: reboot requested : reboot issued");
      await node.stopSlurmd();
      await node.boot();
      await node.becomes("IDLE+DRAIN: reboot requested : reboot issued");
    },
  },
  {
    title: "calls a reboot off for a power-down, and erases its Reason",
    nodes: ["static"],
    async run(site, node) {
      await node.up();
      await site.sleep(4000);
      await node.administer("reboot");
      await node.becomes(/^DOWN\+REBOOT_ISSUED/);
      await node.set("power_down_force");
      await node.becomes("IDLE+POWERING_DOWN");
    },
  },
];
