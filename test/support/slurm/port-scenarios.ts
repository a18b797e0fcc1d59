import assert from "node:assert/strict";
import { expandHostlist } from "../../../shared/core/slurm/hostlist.ts";
import { stateIn } from "./steps.ts";

const FORGED_JOB = "x JobState=FAILED\nJobId=99|RUNNING|n1|root";
const NO_SUCH_JOB = 999_999;

/** What each method of the port does. `nodes` are the kinds of node that a scenario gets for itself. */
export const PORT_SCENARIOS = [
  {
    title: "gives its version",
    run: async (site) => assert.equal(await site.slurm.version(), site.version),
  },
  {
    title: "reads each known node once, in a partition or not, and groups those that are alike",
    nodes: ["n", "n", "n", "lone"],
    async run({ slurm }, a, b, c, lone) {
      await c.set("down", "broken");
      const groups = await slurm.readNodes([a.name, "ghost", b.name, c.name, lone.name, a.name]);
      assert.deepEqual(
        new Set(groups.map((group) => ({ ...group, nodes: new Set(expandHostlist(group.nodes)) }))),
        new Set([
          { nodes: new Set([a.name, b.name, lone.name]), base: "IDLE", flags: ["CLOUD", "POWERED_DOWN"] },
          { nodes: new Set([c.name]), base: "DOWN", flags: ["CLOUD", "POWERED_DOWN"], reason: "broken" },
        ]),
      );
      assert.equal(stateIn(await slurm.readNodes(), lone.name), "IDLE+POWERED_DOWN");
      assert.deepEqual([await slurm.readNodes([]), await slurm.readNodes(["ghost"])], [[], []]);
    },
  },
  {
    title: "keeps a Reason as text, whatever it looks like",
    nodes: ["n", "lone"],
    async run(_site, ...nodes) {
      const kept = ["link State=down", '"quoted"', "a|b,c; $(d) 'e' %s --f", "état 故障", "x Comment=y [a@b]"];
      const tidied = [
        ["one\nNodeName=ghost State=IDLE", "one NodeName=ghost State=IDLE"],
        [" \n", "no reason given"],
        ["é".repeat(2000), "é".repeat(500)],
      ];
      for (const [text, expected] of [...kept.map((each) => [each, each]), ...tidied]) {
        for (const node of nodes) {
          await node.set("down", text);
          await node.is(`DOWN+POWERED_DOWN: ${expected}`);
        }
      }
    },
  },
  {
    title: "reads a person's Reason that forges a record, and invents no node",
    async run({ slurm }, node) {
      await node.administer("drain", "link State=down\nNodeName=forged State=IDLE ThreadsPerCore=1");
      await node.is("IDLE+DRAIN+POWERED_DOWN: link State=down\nNodeName=forged State=IDLE ThreadsPerCore=1");
      assert.deepEqual(await slurm.readNodes(["forged"]), []);
    },
  },
  {
    title: "changes the rest of a batch, and returns the unknown and the refused",
    nodes: ["n", "n", "n"],
    async run({ slurm }, a, b, c) {
      const down = { state: "down", reason: "batch" };
      assert.deepEqual(await slurm.setState([a.name, "ghost", "ALL", c.name], down), ["ghost", "ALL"]);
      await c.is("DOWN+POWERED_DOWN: batch");
      await b.is("IDLE+POWERED_DOWN");
      assert.deepEqual(await slurm.setState([a.name, b.name, c.name], { state: "resume" }), [b.name]);
      for (const node of [a, c]) await node.becomes(/^IDLE/);
      assert.deepEqual(await slurm.setState([], down), []);
    },
  },
  {
    title: "refuses state=idle under a job, and lets it clear a DRAIN",
    nodes: ["n", "n"],
    async run(_site, busy, drained) {
      const id = await busy.running();
      await busy.refuses("idle");
      await busy.is("ALLOCATED");
      await busy.jobBecomes(id, "RUNNING");
      await drained.administer("drain", "mine");
      await drained.set("idle");
      await drained.becomes(/^IDLE\+POWERED_DOWN/);
    },
  },
  {
    title: "pairs each address with its node, past unknown names and malformed addresses",
    nodes: ["n", "n", "n"],
    async run(site, a, b, c) {
      const before = await site.addressOf(b.name);
      const refused = await site.slurm.setAddresses([
        { node: c.name, address: "127.0.0.23" },
        { node: "ghost", address: "127.0.0.24" },
        { node: b.name, address: "127.0.0.25,127.0.0.26" },
        { node: a.name, address: "127.0.0.21" },
      ]);
      assert.deepEqual(refused, ["ghost", b.name]);
      const addresses = await Promise.all([a, b, c].map(({ name }) => site.addressOf(name)));
      assert.deepEqual(addresses, ["127.0.0.21", before, "127.0.0.23"]);
      await a.administer("drain", `x NodeAddr=127.0.0.66 y\nNodeName=${c.name} NodeAddr=127.0.0.66 NodeHostName=z`);
      assert.deepEqual(await site.slurm.readAddresses([b.name, "ghost", a.name, c.name, a.name]), [
        { node: b.name, address: before },
        { node: a.name, address: "127.0.0.21" },
        { node: c.name, address: "127.0.0.23" },
      ]);
      assert.deepEqual(await site.slurm.readAddresses([]), []);
    },
  },
  {
    title: "lists jobs that hold nodes, and pending or ended ones by id, whatever their names and comments",
    async run(site, node) {
      const { slurm, user } = site;
      const first = await node.configuring({ name: FORGED_JOB });
      const second = await node.submit({ name: FORGED_JOB });
      await slurm.explainToJobs(new Map([[first, "--quota\nJobState=FAILED"]]));
      await slurm.explainToJobs(new Map([[second, "waits, jobid=1"]]));
      assert.equal(await site.commentOf(first), "--quota JobState=FAILED");
      assert.equal(await site.commentOf(second), "waits, jobid=1");
      const holding = { id: first, state: "CONFIGURING", nodes: node.name, user };
      const pending = { id: second, state: "PENDING", nodes: "", user };
      assert.deepEqual(
        (await slurm.readJobs()).filter(({ id }) => id === first || id === second),
        [holding],
      );
      assert.deepEqual(await slurm.readJobs([second, NO_SUCH_JOB, first]), [holding, pending]);
      assert.deepEqual(await slurm.readJobs([]), []);
      await site.cancel(second);
      await site.cancel(first);
      await node.jobBecomes(first, "CANCELLED");
      assert.deepEqual(await slurm.readJobs([first]), [{ ...holding, state: "CANCELLED", nodes: "" }]);
    },
  },
  {
    title: "gives what billing needs of a job, and where it ran once it has ended",
    nodes: ["wide"],
    async run(site, node) {
      const read = async (id) => (await site.slurm.readJobs("all")).find((job) => job.id === id);
      const id = await node.running({ account: '=ml, "x"', cpus: 1 });
      const { account, partition, size, ran } = await read(id);
      assert.deepEqual([account, size.cpus, ran], ['=ml, "x"', 1, undefined]);
      assert.match(partition, /^[\w-]+$/);
      const waiting = await node.submit();
      await site.cancel(waiting);
      await site.cancel(id);
      await node.jobBecomes(id, "CANCELLED");
      const { ran: past, size: held } = await read(id);
      assert.deepEqual([past.nodes, held.cpus], [node.name, 1]);
      assert.ok(past.untilMs - past.sinceMs >= 1000);
      const never = await read(waiting);
      assert.deepEqual([never.account, never.ran], [undefined, undefined]);
    },
  },
  {
    title: "gives a job's time limit",
    async run(site, node) {
      const id = await node.configuring({ limitSeconds: 90_060 });
      assert.equal((await site.slurm.readJobs([id]))[0].limitSeconds, 90_060);
      await site.cancel(id);
    },
  },
  {
    title: "skips a job that has ended or never was",
    async run(site, node) {
      const ended = await node.configuring();
      await site.slurm.explainToJobs(new Map([[ended, "in time"]]));
      await site.cancel(ended);
      await node.jobBecomes(ended, "CANCELLED");
      for (const id of [ended, NO_SUCH_JOB]) {
        assert.deepEqual(await site.slurm.explainToJobs(new Map([[id, "too late"]])), []);
        for (const method of ["startJobsNow", "holdJobs"]) assert.deepEqual(await site.slurm[method]([id]), []);
      }
      assert.equal(await site.commentOf(ended), "in time");
    },
  },
  {
    title: "keeps a requeued job waiting until it is started, and a held one until it is released",
    async run(site, node) {
      const requeue = async () => {
        await node.set("power_down_force");
        await node.jobBecomes(id, "PENDING");
        await node.becomes("IDLE+POWERING_DOWN");
        await node.set("resume");
      };
      const staysPending = async () => {
        await site.sleep(4000);
        assert.equal((await site.slurm.readJobs([id]))[0].state, "PENDING");
      };
      const id = await node.configuring();
      await site.slurm.startJobsNow([id]);
      await requeue();
      await staysPending();
      await site.slurm.startJobsNow([id]);
      await node.jobBecomes(id, "CONFIGURING");
      await requeue();
      await site.slurm.holdJobs([id]);
      await site.slurm.startJobsNow([id]);
      await staysPending();
      await site.release(id);
      await node.jobBecomes(id, "CONFIGURING");
    },
  },
];
