import assert from "node:assert/strict";
import { takeDueWork, dueWorkIn } from "../../../shared/core/fleet/due-work.ts";
import { applyWish } from "../../../shared/core/fleet/intake/apply-wish.ts";
import { claimDeletes, reconsiderDeletes } from "../../../shared/core/fleet/removal/deletes.ts";
import {
  failForPendingDelete,
  hasPendingDelete,
  restorePendingDelete,
} from "../../../shared/core/fleet/removal/pending-deletes.ts";
import { vmAfterComingUp } from "../../../shared/core/fleet/removal/removal-gate.ts";
import { REMOVAL_RULES } from "../../../shared/core/fleet/removal/removal-rules.ts";
import {
  BOOT,
  fleetOf,
  LET_GO,
  NODE,
  NOW_MS,
  SILENT_CONFIG,
  SUSPENDED,
  situationOf,
  UP,
  verdictWith,
  vmWith,
  WAIT,
} from "./draft.ts";

const SENT = { doom: "rollback", madeFor: 7, deleteAfterMs: NOW_MS };
const ATTEMPT = { sinceMs: 0, check: "done", refusals: [], faults: 0 };
const booting = (job: number, vms: object[]) => ({ wish: { ...BOOT, jobs: [job] }, vms: vms.map(vmWith) });

describe("a delete that has been called", () => {
  for (const [doom, isPending] of [
    ["rollback", true],
    ["unasked", true],
    ["lost", false],
    [undefined, false],
  ] as const) {
    it(`is ${isPending ? "" : "not "}behind Slurm's back for the cause ${doom ?? "of a suspend"}`, () =>
      assert.equal(hasPendingDelete(vmWith({ ...SENT, doom })), isPending));
  }

  for (const [doom, why] of [
    ["unasked", /: Slurm had let go of it$/],
    ["rollback", new RegExp(`: ${REMOVAL_RULES.rollback.text}$`)],
  ] as const) {
    it(`tells a node's job why the VM goes, for the cause ${doom}`, () => {
      const vm = vmWith({ ...SENT, doom });
      const fleet = fleetOf({ [NODE]: { vms: [vm] } });
      failForPendingDelete(fleet, NODE, vm, situationOf());
      assert.match(fleet.get(NODE).verdict.text, why);
    });
  }

  it("is not assumed for a VM that comes up after a suspend, if no call was made", () => {
    const vm = vmWith({ generation: 5 });
    assert.deepEqual(vmAfterComingUp(vm, SUSPENDED), vm);
  });

  it("fails no node that has left the records", () =>
    assert.equal(failForPendingDelete(fleetOf({}), NODE, vmWith(SENT), situationOf()), false));
});

describe("a node that comes up on a VM from before its last power-down", () => {
  const old = { generation: 5, deleteAfterMs: NOW_MS };
  for (const [title, wish, vm, job, isFailed] of [
    ["is failed if the delete for a fresh boot has been called", BOOT, old, [], true],
    ["is failed if the delete for the suspend has been called", SUSPENDED, old, [], true],
    ["keeps the VM under a running job", BOOT, old, "RUNNING", false],
    ["keeps the VM if no call was made", BOOT, { generation: 5 }, [], false],
    ["keeps a VM whose call had another cause, which has passed", WAIT, old, [], false],
  ] as const) {
    it(title, () => {
      const fleet = fleetOf({ [NODE]: { wish, vms: [vmWith(vm)] } });
      applyWish(fleet, NODE, { ...UP, stamp: 60, endedAt: wish.endedAt }, situationOf({ job }));
      const { verdict, vms } = fleet.get(NODE);
      assert.deepEqual([verdict?.code, vms[0].doom], isFailed ? ["vm-deleted", "unasked"] : [undefined, undefined]);
    });
  }
});

describe("a node that comes up on a VM which is to be deleted", () => {
  const CASES = [
    ["is failed while its job has yet to start", SENT, "CONFIGURING", true],
    ["is failed while two jobs have yet to start", SENT, ["CONFIGURING", "CONFIGURING"], true],
    ["is failed if its job has left it", { ...SENT, madeFor: undefined }, [], true],
    ["is failed if Slurm had not wanted the VM", { ...SENT, doom: "unasked" }, [], true],
    ["keeps the VM under a running job", SENT, "RUNNING", false],
    ["keeps the VM if no call was made", { ...SENT, deleteAfterMs: undefined }, [], false],
  ] as const;
  for (const [title, vm, job, isFailed] of CASES) {
    it(title, () => {
      const fleet = fleetOf({ [NODE]: { wish: BOOT, vms: [vmWith(vm)] } });
      applyWish(fleet, NODE, { ...UP, stamp: 60 }, situationOf({ job }));
      const { verdict, vms } = fleet.get(NODE);
      assert.deepEqual([verdict?.code, vms[0].doom], isFailed ? ["vm-deleted", vm.doom] : [undefined, undefined]);
    });
  }

  it("is spared by the agent if a job has started meanwhile, but only while the VM is on", () => {
    const spares = ["running", "stopping"].map((state) => {
      const [fleet, situation] = [fleetOf({ [NODE]: { wish: BOOT, vms: [vmWith(SENT)] } }), situationOf()];
      applyWish(fleet, NODE, { ...UP, stamp: 60 }, situation);
      fleet.updateVm(NODE, "1", { state });
      return takeDueWork(fleet, situation).commands.map(({ kind, sparesBusy }) => [kind, sparesBusy]);
    });
    assert.deepEqual(spares, [[["fail", true]], [["fail", undefined]]]);
  });

  for (const [job, doom] of [
    ["RUNNING", undefined],
    ["CONFIGURING", "rollback"],
  ]) {
    it(`${doom ? "still loses" : "keeps"} the VM when a pass finds its job ${job}`, () => {
      const fleet = fleetOf({ [NODE]: { vms: [vmWith(SENT)] } });
      reconsiderDeletes(fleet, situationOf({ job }));
      assert.equal(fleet.get(NODE).vms[0].doom, doom);
    });
  }
});

describe("the delete of a rollback", () => {
  const CASES = [
    ["is made for a booting node", BOOT, [{ ...SENT, deleteAfterMs: undefined }], true],
    ["is repeated within its 10 s", BOOT, [{ ...SENT, rollbackByMs: NOW_MS + 1 }], true],
    ["is not repeated at the end of its 10 s", BOOT, [{ ...SENT, rollbackByMs: NOW_MS }], false],
    ["is not repeated within its 10 s for a node that is up", UP, [{ ...SENT, rollbackByMs: NOW_MS + 1 }], false],
    ["is not repeated for a booting node, which is failed", BOOT, [SENT], false],
    ["is not repeated for a node that is up, which is failed", UP, [SENT], false],
    ["is repeated for a VM that is stopping", BOOT, [{ ...SENT, state: "stopping" }], true],
    ["is repeated where the node has another VM", UP, [SENT, { id: "2" }], true],
    ["is repeated for a node that is DOWN", WAIT, [SENT], true],
    ["is repeated for a node that is powered down", LET_GO, [SENT], true],
    ["is repeated after a suspend", SUSPENDED, [SENT], true],
    ["is repeated in the node's next life", { ...BOOT, endedAt: 30 }, [SENT], true],
  ] as const;
  for (const [title, wish, vms, isCalled] of CASES) {
    it(title, () => {
      const fleet = fleetOf({ [NODE]: { wish, vms: vms.map(vmWith) } });
      const calls = claimDeletes(fleet, situationOf({ hasReport: false }));
      assert.deepEqual([calls.length, fleet.get(NODE).verdict?.code], isCalled ? [1, undefined] : [0, "vm-deleted"]);
    });
  }

  it("is repeated once the controller has been silent for too long, since no suspend will come", () => {
    const callsAfter = (ageSeconds: number) => {
      const fleet = fleetOf({ [NODE]: { wish: BOOT, vms: [vmWith(SENT)] } });
      return claimDeletes(fleet, situationOf({ config: SILENT_CONFIG, stamp: 40, ageSeconds })).length;
    };
    assert.deepEqual([600, 601].map(callsAfter), [0, 1]);
  });

  it("fails with the node its job's nodes that have no VM, so that the job cannot start before that is done", () => {
    const others = { "lab-cpu-1": booting(7, []), "lab-cpu-2": booting(8, []), "lab-cpu-3": { wish: BOOT, vms: [] } };
    const fleet = fleetOf({ [NODE]: booting(7, [SENT]), ...others });
    claimDeletes(fleet, situationOf({ hasReport: false }));
    assert.deepEqual(
      fleet.records().map(([, { verdict }]) => verdict?.evenIfUp),
      [true, false, undefined, undefined],
    );
    const { code, text, holdJob } = fleet.get("lab-cpu-1").verdict;
    assert.deepEqual([code, holdJob, fleet.head.jobFailures], ["vm-deleted", undefined, {}]);
    assert.match(text, /^A VM is slow to be deleted, and no job may start on it: ./);
  });

  it("leaves its job's other nodes alone once the node is failed", () => {
    const fleet = fleetOf({ [NODE]: { ...booting(7, [SENT]), verdict: verdictWith() }, "lab-cpu-1": booting(7, []) });
    claimDeletes(fleet, situationOf({ hasReport: false }));
    assert.equal(fleet.get("lab-cpu-1").verdict, undefined);
  });

  it("is the only delete of a booting node's VM that has such a deadline", () => {
    const deadlines = ["rollback", "lost"].map((doom) => {
      const fleet = fleetOf({ [NODE]: { wish: BOOT, vms: [vmWith({ doom, madeFor: 7 })] } });
      assert.equal(claimDeletes(fleet, situationOf({ hasReport: false })).length, 1);
      return fleet.get(NODE).vms[0].rollbackByMs;
    });
    assert.deepEqual(deadlines, [NOW_MS + 10_000, undefined]);
  });

  it("gets no more time by being repeated", () => {
    const fleet = fleetOf({ [NODE]: { wish: BOOT, vms: [vmWith({ ...SENT, rollbackByMs: NOW_MS + 5000 })] } });
    claimDeletes(fleet, situationOf({ hasReport: false }));
    const { deleteAfterMs, rollbackByMs } = fleet.get(NODE).vms[0];
    assert.deepEqual([deleteAfterMs, rollbackByMs], [NOW_MS + 5000, NOW_MS + 5000]);
  });

  it("is watched before it is answered, and has 10 s", () => {
    const vms = [vmWith({ ...SENT, deleteAfterMs: undefined })];
    const [fleet, situation] = [fleetOf({ [NODE]: { wish: BOOT, attempt: ATTEMPT, vms } }), situationOf()];
    assert.deepEqual(dueWorkIn(fleet, situation).awaited, [NODE]);
    assert.deepEqual(dueWorkIn(fleet, situationOf({ held: [NODE] })).awaited, []);
    claimDeletes(fleet, situation);
    assert.equal(fleet.get(NODE).vms[0].deleteAfterMs, NOW_MS + 10_000);
  });
});

describe("a second job on a booting node whose VM is rolled back", () => {
  const CASES = [
    ["fails the node while the call has no answer", SENT, [7, 8], "vm-deleted", "rollback"],
    ["fails the node if it has taken the first one's place", SENT, [8], "vm-deleted", "rollback"],
    ["waits for the next VM if the delete was accepted", { ...SENT, isDeleting: true }, [7, 8], undefined, "rollback"],
    ["keeps the VM if no call was made", { ...SENT, deleteAfterMs: undefined }, [7, 8], undefined, undefined],
    ["only takes the mark off a VM that Slurm had not wanted", { ...SENT, doom: "unasked" }, [8], undefined, undefined],
    ["is not the first job, seen anew", SENT, [7], undefined, "rollback"],
    ["is not the first job, before a call", { ...SENT, deleteAfterMs: undefined }, [7], undefined, "rollback"],
    ["is not a node that has no job left", SENT, undefined, undefined, "rollback"],
  ] as const;
  for (const [title, vm, jobs, code, doom] of CASES) {
    it(title, () => {
      const fleet = fleetOf({ [NODE]: booting(7, [vm]) });
      applyWish(fleet, NODE, { ...BOOT, stamp: 60, isAsked: !BOOT.isAsked || undefined, jobs }, situationOf());
      const { verdict, vms, wish } = fleet.get(NODE);
      assert.deepEqual([wish.stamp, verdict?.code, vms[0].doom], [60, code, doom]);
    });
  }
});

describe("a node that is set DOWN while its unwanted VM is being deleted", () => {
  it("takes the mark off, as no job can start on it", () => {
    const fleet = fleetOf({ [NODE]: { wish: LET_GO, vms: [vmWith({ ...SENT, doom: "unasked" })] } });
    applyWish(fleet, NODE, { ...WAIT, stamp: 60 }, situationOf());
    const { verdict, vms } = fleet.get(NODE);
    assert.deepEqual([verdict, vms[0].doom], [undefined, undefined]);
  });
});

describe("a delete call that is still on its way", () => {
  const CASES: [string, object, object, boolean][] = [
    ["marks the VM in records that were rebuilt since", {}, {}, true],
    ["marks a VM that was put on hold too late", {}, { held: [NODE] }, true],
    ["leaves the records that it was decided in", { isSameRecords: true }, {}, false],
    ["leaves another VM of the node", { vm: { id: "another" } }, {}, false],
    ["leaves a VM whose new records have called a delete too", { vm: { deleteAfterMs: NOW_MS + 9 } }, {}, false],
    ["leaves a VM under a running job", {}, { job: "RUNNING" }, false],
    ["leaves a node that has no record", { name: "lab-cpu-1" }, {}, false],
  ];
  for (const [title, { isSameRecords, vm, name = NODE }, given, isMarked] of CASES) {
    it(title, () => {
      const before = vmWith(vm ?? {});
      const fleet = fleetOf({ [NODE]: { wish: UP, vms: [before] } });
      const unseen = { cause: "rollback", recordsId: isSameRecords ? fleet.head.id : "lost" };
      restorePendingDelete(fleet, { ...vmWith({}), name }, unseen, situationOf(given));
      const marked = { ...before, doom: "rollback", deleteAfterMs: NOW_MS };
      assert.deepEqual(fleet.get(NODE).vms, [isMarked ? marked : before]);
    });
  }
});
