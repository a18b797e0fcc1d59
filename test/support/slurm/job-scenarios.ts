import assert from "node:assert/strict";
import { isOld } from "./power-scenarios.ts";

/** Jobs that share a node, come as an array, or ask for a reboot. */
export const JOB_SCENARIOS = [
  {
    title: "adds a job to a booting node without a second resume, and keeps the node up for the job that is left",
    nodes: ["wide"],
    async run(site, node) {
      const first = await node.configuring({ cpus: 1 });
      const second = await node.submit({ cpus: 1 });
      await node.becomes("ALLOCATED+NOT_RESPONDING+POWERING_UP");
      await node.boot();
      for (const id of [first, second]) await node.jobBegins(id);
      await site.cancel(first);
      await node.jobBecomes(first, "CANCELLED");
      await node.becomes("MIXED");
      await node.hooksWere("resume");
    },
  },
  {
    title: "changes one task of an array at a time, and requeues every task of a node that fails",
    nodes: ["wide"],
    async run(site, node) {
      const ids = await site.submitArray([node.name], { cpus: 1 }, 2);
      await node.becomes("ALLOCATED+NOT_RESPONDING+POWERING_UP");
      // The lowest number is the array's own too.
      await site.slurm.explainToJobs(new Map(ids.toReversed().map((id) => [id, `for ${id}`])));
      for (const id of ids) assert.equal(await site.commentOf(id), `for ${id}`);
      await node.set("down", "X");
      for (const id of ids) await node.jobBecomes(id, "PENDING");
    },
  },
  {
    title: "calls the resume hook to reboot a node that is up for a job, but only on 22.05",
    nodes: ["static"],
    async run(site, node) {
      await node.up();
      await site.sleep(4000);
      const id = await node.submit({ reboots: true });
      if (isOld(site)) {
        await node.hooksWere("resume", "resume");
        const nodes = [node.name];
        assert.deepEqual(node.calls()[1], { hook: "resume", nodes, jobs: [{ id, nodes }], isReboot: true });
        await node.is("ALLOCATED+NOT_RESPONDING+POWERING_UP");
        await node.stopSlurmd();
        await node.boot();
      }
      await node.jobBecomes(id, "RUNNING");
      assert.equal(node.calls().length, isOld(site) ? 2 : 1);
    },
  },
];
