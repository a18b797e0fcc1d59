import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { correctorOf } from "../../shared/core/controller/corrections.ts";
import { KEPT_JOBS, memoryToReport, rememberJobs } from "../../shared/core/controller/job-memory.ts";
import { NO_END_MS } from "../../shared/core/fleet/failure/cooldown.ts";
import { InputError } from "../../shared/core/machines/failure.ts";
import { stepsOfJob } from "../../shared/core/why/job-steps.ts";
import { storyOf } from "../../shared/core/why/story.ts";
import { jobsMeantBy, questionOf } from "../../shared/core/why/subject.ts";
import { waitReasonOf } from "../../shared/core/why/wait-reasons.ts";
import { testConfig } from "../support/config.ts";

const tell = (job) => storyOf({ job: 4 }, { live: { atMs: 0, nodes: [], jobs: [{ id: 4, ...job }] } });

describe("what why is asked about", () => {
  for (const [texts, question] of [
    [["4", " job 4 ", "#4", "Job #4", "JobId=4", "4.0", "4.batch", "4_*"], { job: 4 }],
    [["3_1", "job 3_01", "3_1.0"], { job: 3, label: "3_1" }],
    [["3_[1-4%2]"], { job: 3, label: "3_[1-4%2]" }],
    [["5+0", "#5+0"], { job: 5, label: "5+0" }],
    [["a-0", "node a-0", "a-0.c.demo.internal", "a-[0]"], { node: "a-0" }],
    [["a-[0-1]", "a-0,a-1", "nodes a-0, a-1"], { node: "a-[0-1]" }],
    [["node7"], { node: "node7" }],
  ]) {
    it(`reads ${texts.join(" | ")}`, () => {
      for (const text of texts) assert.deepEqual(questionOf(text), question, text);
    });
  }

  it("refuses anything else", () => {
    for (const text of ["", "#", "4 5", "3_", "-a", "a-[0", "a;b", "1".repeat(11)])
      assert.throws(() => questionOf(text), InputError, text);
  });

  it("finds a task among those that wait as one", () => {
    const jobs = ["3_1", "3_[5-9:2,20%2]", "30_2", "8_[1,3,1..."].map((label, id) => ({ id: 100 + id, label }));
    const meant = (text) => jobsMeantBy(questionOf(text), jobs).map(({ id }) => id);
    assert.deepEqual(["3", "3_1", "3_7", "3_20", "3_6", "3_2", "3_[0-5]", "8_2", "8_50", "102"].map(meant), [
      [100, 101],
      [100],
      [101],
      [101],
      [],
      [],
      [100, 101],
      [],
      [103],
      [102],
    ]);
  });
});

describe("why a job waits", () => {
  it("has plain words for each Reason in the sources of Slurm 22.05, 23.02, 24.11 and 26.05", () => {
    const reasons = readFileSync(new URL("../captures/slurm-job-reasons.txt", import.meta.url), "utf8");
    const names = reasons.trim().split("\n");
    assert.ok(names.length > 200);
    assert.deepEqual(
      names.filter((name) => !waitReasonOf(name)),
      [],
    );
  });

  for (const [reason, words] of [
    ["QOSMaxGRESPerUser", /limit of its QoS on GPUs or other generic resources for each user/],
    ["AssocGrpCPURunMinutesLimit", /its association .* on minutes of CPUs in running jobs/],
    ["QOSMinCpuNotSatisfied", /less than the minimum of its QoS for CPUs/],
    ["ReqNodeNotAvail, Reserved for maintenance", /reserved for maintenance before/],
    ["launch_failed_requeued_held", /could not be launched/],
    ["SomethingNew", /Slurm gives the reason "SomethingNew"/],
    ["constructor", /Slurm gives the reason "constructor"/],
  ]) {
    it(`tells ${reason}`, () => assert.match(tell({ state: "PENDING", reason }).now, words));
  }
});

describe("the answer of a story", () => {
  const stockout = (zone) =>
    `ZONE_RESOURCE_POOL_EXHAUSTED: The zone '${zone}' does not have enough resources.  Try again later. | Tried Spot n2-standard-4 in a, b`;
  const BRIEF = "The cloud had no capacity for Spot n2-standard-4 in a, b";
  const config = testConfig();
  const out = (nodes, reason) => ({ nodes, base: "DOWN", flags: ["POWERED_DOWN"], reason });
  const failure = (nodes, code, text) => ({ kind: "failed", atMs: 5, job: 4, nodes, code, text });
  const fleetOf = (events, rests = []) => ({ events, rests, vms: [], held: "" });
  const waits = (job, nodes, events) =>
    storyOf(
      { job: 4 },
      { live: { atMs: 9, nodes, jobs: [{ id: 4, state: "PENDING", requeues: 1, ...job }] }, fleet: fleetOf(events) },
    );
  const ofNode = (reason, fleet) => {
    const report = { groups: [{ nodes: "lab-cpu-0", state: out("lab-cpu-0", reason), life: {} }] };
    return storyOf({ node: "lab-cpu-0" }, { config, slurm: { report, atMs: 9 }, fleet });
  };

  it("gives a stockout once and in brief, for all nodes that it struck, and keeps the error in the steps", () => {
    const { now, timeline } = waits(
      { reason: "Nodes required for job are DOWN, DRAINED or reserved", required: "n-[0-3]" },
      [
        out("n-[0-1]", `slurmburst:no-capacity ${stockout("a")}`),
        out("n-2", `slurmburst:no-capacity ${stockout("b")}`),
        out("n-3", "fan"),
      ],
      ["n-0", "n-1"].map((node) => failure(node, "no-capacity", stockout("a"))),
    );
    assert.equal(
      now,
      "Job 4 waits in Slurm's queue: nodes that it needs are down, drained or reserved. " +
        `It was requeued after it lost n-[0-1]: ${BRIEF}. ` +
        "Out of service for the same cause: n-[0-2]. Out of service: n-3: fan.",
    );
    assert.equal(timeline[0].text, stockout("a"));
  });

  it("does not repeat the cause as the job's comment", () => {
    const comment = `slurmburst:no-capacity ${stockout("a")}`;
    assert.ok(tell({ state: "CONFIGURING", nodes: "n-0", requeues: 1, comment }).now.endsWith(`a node: ${BRIEF}.`));
  });

  it("does not repeat a node's cause as that of its cool-down, which may have no end", () => {
    for (const [untilMs, until] of [
      [60_000, "until 1970-01-01T00:01:00Z"],
      [NO_END_MS, "for now"],
    ]) {
      const rest = { nodeset: "cpu", code: "no-capacity", text: stockout("b"), untilMs };
      const { now, next } = ofNode(`slurmburst:no-capacity ${stockout("a")}`, fleetOf([], [rest]));
      assert.deepEqual([now, next], [`lab-cpu-0 is out of service: ${BRIEF}.`, `Nodeset cpu makes no VM ${until}.`]);
    }
  });

  it("tells of the hold of a node that has no VM", () => {
    assert.match(ofNode("fan", { ...fleetOf([]), held: "lab-cpu-0" }).now, /fan\. It is on hold\.$/);
  });

  for (const [subject, reason, isTold] of [
    ["nodeset cpu", "ReqNodeNotAvail, Reserved for maintenance", true],
    ["nodeset gpu,cpu", "ReqNodeNotAvail, Reserved for maintenance", true],
    ["cluster", "ReqNodeNotAvail, Reserved for maintenance", true],
    ["nodeset gpu", "ReqNodeNotAvail, Reserved for maintenance", false],
    ["nodeset cpu", "Dependency", false],
  ]) {
    it(`${isTold ? "tells" : "does not tell"} a job with ${reason} of a change of ${subject}`, () => {
      const waiting = [{ subject, text: "machine_type changes", nodes: "", jobs: [2], jobCount: 1 }];
      const live = { atMs: 9, nodes: [], jobs: [{ id: 4, state: "PENDING", partition: "batch", reason }] };
      const { next } = storyOf(
        { job: 4 },
        { config, live, slurm: { report: { groups: [], jobs: [], waiting }, atMs: 9 } },
      );
      assert.equal(next.includes(`${subject}: machine_type changes; waiting for job 2`), isTold);
    });
  }

  it("does not say that a static node comes and goes with jobs", () => {
    const config = testConfig({ nodeset: { cpu: { node_count_static: 1 } } });
    const next = (node, flags) => {
      const report = { groups: [{ nodes: node, state: { base: "IDLE", flags }, life: {} }] };
      return storyOf({ node }, { config, slurm: { report, atMs: 9 } }).next;
    };
    assert.deepEqual(
      ["lab-cpu-0", "lab-cpu-1"].flatMap((node) => [next(node, []), next(node, ["POWERED_DOWN"])]),
      [
        "It is static, so it keeps its VM while it is idle.",
        "It is static, so a sync pass powers it up.",
        "Its VM is deleted when Slurm suspends the node.",
        "Slurm powers it up when a job needs it.",
      ],
    );
  });

  it("blames no administrator for a hold of slurmburst's", () => {
    const events = [failure("n-0", "quota", "Job 4 is held, as it can never start: Quota CPUS is too small")];
    for (const [reason, advice] of [
      ["JobHeldUser", /Then run `scontrol release 4`/],
      ["JobHeldAdmin", /Ask an administrator to run `scontrol release 4`/],
    ]) {
      const { now, cure } = waits({ reason }, [], events);
      assert.equal(now, "Job 4 is held, as it can never start. It lost n-0: Quota CPUS is too small.");
      assert.match(cure, advice);
    }
  });

  it("has advice for a VM that never joined", () => {
    const lost = { ...failure("n-0", undefined, "The VM ran but never joined Slurm"), kind: "lost" };
    assert.match(waits({ reason: "BeginTime" }, [], [lost]).cure, /VM's console/);
  });

  it("names an array's tasks as scontrol takes them", () => {
    assert.match(tell({ state: "PENDING", reason: "JobHeldUser", label: "4_[1-9%2]" }).cure, /release 4_\[1-9\]`/);
  });

  it("passes on Slurm's forecast, but not the year that it assumes of a job without a time limit", () => {
    const next = (reason, days) => tell({ state: "PENDING", reason, startMs: days * 86_400_000 }).next;
    assert.deepEqual(
      [next("Resources", 2), next("Resources", 365), next("BeginTime", 365)].map((text) => text.includes("expects")),
      [true, false, true],
    );
  });
});

describe("a job that has ended", () => {
  const comment = "slurmburst:quota Job 4 is held, as it can never start: Quota CPUS is too small";
  for (const state of "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED REVOKED TIMEOUT".split(
    " ",
  )) {
    it(`is told as ${state}, whatever happened before`, () => {
      const { now, next, cure = "" } = tell({ state, comment, requeues: 1 });
      assert.match(now, new RegExp(`^Job 4 has ended: [^.]+ \\(${state}\\)\\. .*Quota CPUS is too small`));
      assert.doesNotMatch(`${now} ${next} ${cure}`, /is held|release|stays pending|Slurm requeues/);
    });
  }
});

describe("the agent's memory of jobs", () => {
  const down = [{ nodes: "a-1", base: "DOWN", flags: [], reason: "Not responding" }];
  const look = (before, jobs, nodes = []) => rememberJobs(before, { jobs, nodes, failed: new Map(), nowMs: 7 });

  it("keeps the cause of a job that is COMPLETING for longer than its node is DOWN", () => {
    const running = [{ id: 1, state: "RUNNING", nodes: "a-[0-1]" }];
    const stopping = look(running, [{ id: 1, state: "COMPLETING", nodes: "a-0" }], down);
    const [{ losses }] = look(stopping, [{ id: 1, state: "NODE_FAIL", nodes: "a-[0-1]" }]);
    assert.deepEqual(losses, [{ atMs: 7, nodes: "a-1", reason: "Not responding" }]);
    assert.equal(look(stopping, [{ id: 1, state: "COMPLETED", nodes: "a-[0-1]" }])[0].losses, undefined);
  });

  it("tells of the node that was DOWN when a job stopped, if Slurm forgets the job before its end is seen", () => {
    const running = [{ id: 4, state: "RUNNING", nodes: "a-[0-1]" }];
    const jobs = look(look(running, [{ id: 4, state: "COMPLETING", nodes: "a-0" }], down), []);
    const { timeline } = storyOf({ job: 4 }, { slurm: { report: { jobs: [], groups: [], queue: { jobs } }, atMs: 9 } });
    assert.deepEqual(
      timeline.map(({ text }) => text),
      ["Slurm took the node out of service: Not responding"],
    );
  });

  it("takes the cause from a comment that the job got while it ran, if the requeue follows soon", () => {
    const comment = "slurmburst:preempted Compute Engine preempted the node's Spot VM";
    const running = { id: 1, state: "RUNNING", nodes: "a-0" };
    const warned = look([running], [{ ...running, comment }]);
    const jobs = [{ id: 1, state: "PENDING", requeues: 1, comment }];
    const causeAt = (nowMs) => rememberJobs(warned, { jobs, nodes: [], failed: new Map(), nowMs })[0].losses[0].reason;
    assert.deepEqual([causeAt(60_000), causeAt(3_600_000)], [comment, undefined]);
  });

  it("tells such a comment first, and the Reason that a person had given the node beside it", () => {
    const comment = "slurmburst:pilot-ended The pilot was removed from its pool";
    const running = { id: 1, state: "RUNNING", nodes: "a-1" };
    const warned = look([running], [{ ...running, comment }]);
    const [{ losses }] = look(
      warned,
      [{ id: 1, state: "PENDING", requeues: 1, comment }],
      [{ ...down[0], reason: "fan" }],
    );
    assert.deepEqual(losses, [{ atMs: 7, nodes: "a-1", reason: comment, others: [{ nodes: "a-1", reason: "fan" }] }]);
  });

  it("keeps the cause that the agent gave a job which Slurm then forgot, also one that no report had shown", () => {
    const stop = { atMs: 5, nodes: "a-0", reason: "slurmburst:cost-cap The cap is reached" };
    const failed = new Map([1, 2].map((id) => [id, stop]));
    const jobs = rememberJobs([{ id: 1, state: "CONFIGURING", nodes: "a-0" }], {
      jobs: [],
      nodes: [],
      failed,
      nowMs: 7,
    });
    assert.deepEqual(Object.fromEntries(jobs.map((job) => [job.id, job.stop])), { 1: stop, 2: stop });
  });

  it("finds a job that no report had shown in the Reason that its node gave itself", () => {
    const reason = "slurmburst:preempted Compute Engine preempted the node's Spot VM (jobs 1,2)";
    const [{ losses }] = look([], [{ id: 2, state: "PENDING", requeues: 1 }], [{ ...down[0], reason }]);
    assert.deepEqual(losses, [{ atMs: 7, nodes: "a-1", reason }]);
  });

  for (const [what, state, node, expected] of [
    ["a drained node that is being forced down", "RUNNING", { flags: ["DRAIN", "POWER_DOWN"], reason: "fan" }, /^fan$/],
    ["a node whose power-down has cleared its DRAIN", "RUNNING", { flags: ["POWERING_DOWN"], reason: "fan" }, /^fan$/],
    ["a node whose late boot has erased its Reason", "CONFIGURING", { base: "DOWN", flags: [] }, /ResumeTimeout/],
    ["no node that is only drained", "RUNNING", { flags: ["DRAIN"], reason: "fan" }, /^$/],
    ["no node in service that has kept an old Reason", "CONFIGURING", { flags: ["POWERING_UP"], reason: "fan" }, /^$/],
  ] as const) {
    it(`blames ${what}`, () => {
      const [{ losses }] = look(
        [{ id: 4, state, nodes: "a-0" }],
        [{ id: 4, state: "PENDING", requeues: 1 }],
        [{ nodes: "a-0", base: "IDLE", ...node }],
      );
      assert.match(losses[0].reason ?? "", expected);
    });
  }

  for (const reason of ["slurmburst:vm-stopped The node's VM was shut down", "slurmburst:vm-vanished Keep it out"]) {
    it(`tells a person's "${reason}" as a Reason, whatever then becomes of the VM`, () => {
      const [job] = look(
        [{ id: 4, state: "CONFIGURING", nodes: "a-0" }],
        [{ id: 4, state: "PENDING", requeues: 1 }],
        [{ nodes: "a-0", base: "IDLE", flags: ["DRAIN"], reason, setBy: "person" }],
      );
      const later = { atMs: 9, kind: "failed", nodes: "a-0", code: "vm-stopped", text: "The VM powered itself off" };
      const texts = stepsOfJob(4, job, [later]).map(({ text }) => text);
      assert.ok(texts.includes(`Slurm took the node out of service: "${reason}"`), texts.join());
      assert.equal(correctorOf(new Map([["a-0", undefined]]), "true")(job.losses[0]), undefined);
    });
  }

  it("corrects the guess only for the nodes whose end is known", () => {
    const [guess, stopped, preempted] = ["vm-vanished Gone", "vm-deleted By a person", "preempted Taken"].map(
      (each) => `slurmburst:${each}`,
    );
    const correct = (loss, names, reason) => correctorOf(new Map(names.map((name) => [name, 1])), reason)(loss);
    const once = correct({ atMs: 7, nodes: "a-[0-2]", reason: guess }, ["a-2", "a-9"], stopped);
    assert.deepEqual(once, { atMs: 7, nodes: "a-2", reason: stopped, others: [{ nodes: "a-[0-1]", reason: guess }] });
    assert.equal(correct(once, ["a-2"], preempted), undefined);
    const whole = correct(correct(once, ["a-0"], preempted), ["a-1"], preempted);
    assert.deepEqual(whole, { ...once, others: [{ nodes: "a-[0-1]", reason: preempted }] });
  });

  it("narrows a loss that only a comment told of to the node that a correction names", () => {
    const comment = "slurmburst:vm-vanished Gone";
    const running = [{ id: 1, state: "RUNNING", nodes: "a-[0-3]" }];
    const [{ losses }] = look(running, [{ id: 1, state: "PENDING", requeues: 1, comment }]);
    const { nodes, reason, others } = correctorOf(new Map([["a-2", 1]]), "slurmburst:preempted Taken")(losses[0]);
    assert.deepEqual([nodes, reason, others], ["a-2", "slurmburst:preempted Taken", undefined]);
  });

  it("keeps a loss's first cause when one of its other nodes is corrected", () => {
    const guess = { nodes: "a-0", reason: "slurmburst:vm-vanished Gone" };
    const others = [
      { nodes: "a-1", reason: "fan" },
      { nodes: "a-2", reason: "slurmburst:vm-stopped The VM has stopped" },
    ];
    const loss = correctorOf(new Map([["a-2", 1]]), "slurmburst:preempted Taken")({ atMs: 7, ...guess, others });
    assert.deepEqual(loss, {
      atMs: 7,
      ...guess,
      others: [others[0], { nodes: "a-2", reason: "slurmburst:preempted Taken" }],
    });
  });

  it("names each Reason among a job's nodes, that of a DOWN node first", () => {
    const nodes = [{ nodes: "a-0", base: "IDLE", flags: ["DRAIN"], reason: "fan" }, ...down];
    const [job] = look(
      [{ id: 4, state: "CONFIGURING", nodes: "a-[0-2]" }],
      [{ id: 4, state: "PENDING", requeues: 1 }],
      nodes,
    );
    const report = { jobs: [], groups: [], queue: { jobs: [job] } };
    const { now, timeline } = storyOf({ job: 4 }, { slurm: { report, atMs: 9 } });
    assert.match(now, /lost a-1: .*Not responding\.$/);
    assert.match(
      timeline.map((step) => `${step.nodes} ${step.text}`).join(),
      /^a-0 .*fan,a-1 .*responding,a-1 Slurm requeued the job$/,
    );
  });

  it("takes the cause from a comment that is new, and not from an old one", () => {
    const comment = "slurmburst:vm-deleted The node's VM was deleted";
    const reasonAfter = (known) =>
      look(
        [{ id: 1, state: "RUNNING", nodes: "a-1", ...known }],
        [{ id: 1, state: "PENDING", requeues: 1, comment }],
        down,
      )[0].losses[0].reason;
    assert.deepEqual([reasonAfter({}), reasonAfter({ comment })], [comment, "Not responding"]);
  });

  it("gives a new job with an old number none of the old one's losses", () => {
    const old = { id: 1, state: "NODE_FAIL", losses: [{ atMs: 0, nodes: "a-1" }] };
    assert.equal(look([old], [{ id: 1, state: "PENDING" }])[0].losses, undefined);
  });

  it("leaves a user's own comment out", () => {
    assert.equal(look([], [{ id: 1, state: "PENDING", comment: "private" }])[0].comment, undefined);
  });

  it("is bounded, and keeps a job that lost a node through a stream of short ones", () => {
    const many = (state, from) => Array.from({ length: 5000 }, (_, index) => ({ id: from + index, state }));
    const lost = { id: 1, state: "NODE_FAIL", losses: [{ atMs: 0, nodes: "a-1" }] };
    const known = look([lost, ...many("COMPLETED", 10)], many("PENDING", 10_000));
    assert.equal(known.length, 5000 + KEPT_JOBS.count);
    const { jobs, isCut } = memoryToReport(known);
    assert.deepEqual([jobs.length, isCut, jobs.includes(lost)], [2 * KEPT_JOBS.count, true, true]);
  });
});
