import assert from "node:assert/strict";
import { errorFields } from "../../../shared/core/machines/failure.ts";
import { isOld, leftover } from "./power-scenarios.ts";
import { SHORT_TIMEOUTS } from "./sites.ts";

/** Nodes and controllers that fail. */
export const FAILURE_SCENARIOS = [
  {
    title: "fails a booting node with down and force: suspend hook, requeue, and DOWN until resume",
    timers: SHORT_TIMEOUTS,
    async run(site, node) {
      const id = await node.configuring();
      await node.set("down", "X");
      await node.is("DOWN+NOT_RESPONDING+POWERING_UP: X");
      await node.set("power_down_force");
      await node.becomes("DOWN+POWERING_DOWN: X");
      await node.jobBecomes(id, "PENDING");
      await node.becomes("DOWN+POWERED_DOWN: X");
      await node.set("resume");
      await node.is(`IDLE+NOT_RESPONDING+POWERED_DOWN${leftover(site, "X")}`);
      await node.hooksWere("resume", "suspend");
    },
  },
  {
    title: "holds a job COMPLETING on a dead node that is only forced down, until the node is DOWN",
    async run(site, node) {
      const id = await node.running();
      await node.stopSlurmd();
      await node.set("power_down_force");
      await site.sleep(3000);
      await node.jobBecomes(id, "COMPLETING");
      await node.hooksWere("resume");
      await node.set("down", "X");
      await node.jobBecomes(id, "PENDING");
      await node.becomes("DOWN+POWERING_DOWN: X");
    },
  },
  {
    title: "fails a dead node under a running job with down and force, and resume cuts the power-down short",
    async run(site, node) {
      const id = await node.running();
      await node.stopSlurmd();
      await node.set("down", "X");
      await node.set("power_down_force");
      await node.jobBecomes(id, "PENDING");
      await node.becomes("DOWN+POWERING_DOWN: X");
      await node.set("resume");
      await node.is(`IDLE+NOT_RESPONDING+POWERED_DOWN${leftover(site, "X")}`);
      await site.slurm.startJobsNow([id]);
      await node.hooksWere("resume", "suspend", "resume");
    },
  },
  {
    title: "ends a job that may not be requeued when its node fails",
    async run(_site, node) {
      const id = await node.configuring({ canRequeue: false });
      await node.set("down", "X");
      await node.jobBecomes(id, "NODE_FAIL");
    },
  },
  {
    title: "drains a node with too little memory, and refuses resume until it is powered down",
    timers: SHORT_TIMEOUTS,
    nodes: ["big"],
    async run(_site, node) {
      const id = await node.configuring();
      await node.boot();
      await node.becomes(/^IDLE\+DRAIN\+INVALID_REG: Low RealMemory \(reported:\d+ < 90.00% of configured:99999999\)$/);
      // First, since Slurm takes a resume once SuspendTime has run out.
      await node.refuses("resume");
      await node.jobBecomes(id, "PENDING");
      await node.becomes(/^IDLE\+DRAIN\+POWERED_DOWN: Low RealMemory/);
      await node.set("resume");
      await node.hooksWere("resume", "suspend");
    },
  },
  {
    title: "waits for a fresh boot, though an earlier slurmd still runs",
    async run(site, node) {
      await node.up();
      await site.sleep(2000);
      await node.administer("power_down");
      await node.becomes("IDLE+POWERING_DOWN");
      await node.set("resume");
      await node.poweringUp();
      await site.sleep(4000);
      await node.is("IDLE+NOT_RESPONDING+POWERING_UP");
      await node.stopSlurmd();
      await node.boot();
      await node.becomes("IDLE");
    },
  },
  {
    title: "requeues the job of a node that reboots unasked",
    async run(_site, node) {
      const id = await node.running();
      await node.stopSlurmd();
      await node.boot();
      await node.becomes("DOWN: Node unexpectedly rebooted");
      await node.jobBecomes(id, "PENDING");
    },
  },
  {
    title: "cannot start a job at a wrong address, unless the release learns the right one",
    async run(site, node) {
      const id = await node.configuring({ seconds: 1 });
      await site.slurm.setAddresses([{ node: node.name, address: "127.0.0.9" }]);
      await site.startSlurmd(node.name);
      await node.becomes(isOld(site) ? /^IDLE\+COMPLETING/ : "IDLE");
      await node.jobBecomes(id, isOld(site) ? "COMPLETING" : "COMPLETED");
      assert.equal(await site.addressOf(node.name), isOld(site) ? "127.0.0.9" : site.address);
    },
  },
  {
    title: "marks a silent node DOWN at SlurmdTimeout, and keeps it DOWN when it answers again",
    nodes: ["static"],
    timers: { slurmdTimeout: 10 },
    async run(site, node) {
      await node.up();
      await node.stopSlurmd();
      const id = await node.submit();
      await node.becomes("DOWN+NOT_RESPONDING: Not responding");
      await node.jobBecomes(id, "PENDING");
      // If a ping failed before the job was placed, it has no requeue delay, and would take the node on its return.
      await site.cancel(id);
      await node.boot();
      await node.becomes("DOWN: Node unexpectedly rebooted");
      await node.set("resume");
      await node.becomes(`IDLE${leftover(site, "Node unexpectedly rebooted")}`);
    },
  },
  {
    title: "shows allocations and requests on powered-down nodes before any hook is called",
    nodes: ["n", "n", "n"],
    timers: { scan: 3600 },
    async run(site, allocated, rising, falling) {
      // Slurm scans once as it starts.
      await site.sleep(5000);
      const id = await allocated.submit();
      await allocated.becomes("ALLOCATED+POWERED_DOWN");
      await allocated.jobBecomes(id, "CONFIGURING");
      await site.cancel(id);
      await allocated.becomes("IDLE+POWERED_DOWN");
      await rising.set("power_up");
      await rising.is("IDLE+POWERED_DOWN+POWER_UP");
      await falling.set("power_down_force");
      await falling.is(isOld(site) ? "IDLE+POWER_DOWN" : "IDLE+POWERED_DOWN+POWER_DOWN");
      assert.deepEqual(site.calls(), []);
    },
  },
  {
    title: "fails every call while the controller is away, keeps its state over a restart, and loses it with -c",
    nodes: ["n", "n"],
    isAlone: true,
    async run(site, busy, drained) {
      const { slurm } = site;
      const id = await busy.running();
      await drained.administer("drain", "mine");
      await site.stopController();
      const calls = [
        slurm.readNodes(),
        slurm.readJobs(),
        slurm.readAddresses([busy.name]),
        slurm.setState([busy.name], { state: "power_down_force" }),
        slurm.setAddresses([{ node: busy.name, address: "127.0.0.9" }]),
        slurm.explainToJobs(new Map([[id, "text"]])),
        slurm.startJobsNow([id]),
        slurm.holdJobs([id]),
      ];
      await Promise.all(calls.map((call) => assert.rejects(call, /cannot reach slurmctld|Unable to contact/)));
      for (const call of calls) assert.equal((await call.catch(errorFields)).stack, undefined);
      await site.startController();
      await busy.becomes("ALLOCATED");
      await busy.jobBecomes(id, "RUNNING");
      await drained.is("IDLE+DRAIN+POWERED_DOWN: mine");
      await site.stopController();
      await site.startController({ clearState: true });
      for (const node of [busy, drained]) await node.is("IDLE+POWERED_DOWN");
      assert.deepEqual(await slurm.readJobs([id]), []);
      await busy.hooksWere("resume");
      assert.equal(await drained.submit(), id + 1);
    },
  },
  {
    title: "adds and removes nodes by reconfiguration, failing the job on a removed one without a hook",
    nodes: ["n", "n"],
    isAlone: true,
    async run(site, removed, kept) {
      const id = await removed.running();
      await kept.set("down", "X");
      await site.reconfigure([kept.name, "added"]);
      assert.deepEqual(await site.slurm.readNodes([removed.name, "added"]), [
        { nodes: "added", base: "IDLE", flags: ["CLOUD", "POWERED_DOWN"] },
      ]);
      await kept.is("DOWN+POWERED_DOWN: X");
      await kept.jobBecomes(id, "NODE_FAIL");
      await removed.hooksWere("resume");
    },
  },
];
