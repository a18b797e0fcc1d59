import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { directStateStore } from "../../../emulator/firestore/direct.ts";
import { FirestoreModel } from "../../../emulator/firestore/model.ts";
import { cloudPace } from "../../../emulator/store-pace.ts";
import { VirtualTimeline } from "../../../emulator/virtual-timeline.ts";
import { FleetStore } from "../../../shared/workflows/state/fleet-store.ts";
import { readHistory } from "../../../shared/workflows/state/history.ts";
import { UP } from "./draft.ts";

describe("decisions that wait in one process", () => {
  let timeline;
  let model;
  let store;
  let records;

  const open = () => new FleetStore(store, timeline);
  const names = async () => (await open().read()).records().map(([name]) => name);
  const pages = async () => (await readHistory(store, timeline.nowMs() - 3_600_000, timeline.nowMs() + 1)).pages;
  const add = (index) => (fleet) => {
    fleet.set(`lab-cpu-${index}`, { wish: UP, vms: [] });
    fleet.note([`lab-cpu-${index}`], { kind: "wanted", text: "Wanted" });
    return index;
  };
  /** They arrive while the commit of node 0 is on its way. */
  const together = async (...decisions) => {
    const all = [add(0), ...decisions].map((decide) => records.transact(decide));
    return (await timeline.run(Promise.allSettled(all))).slice(1);
  };

  beforeEach(async () => {
    timeline = new VirtualTimeline(1, Date.UTC(2026, 0, 1, 12));
    model = new FirestoreModel(timeline);
    store = directStateStore(model);
    records = open();
    await records.initialize([]);
    model.pace = cloudPace(timeline);
  });

  it("share a commit, and each gets its own result and events", async () => {
    const outcomes = await together(add(1), add(2), add(3));
    assert.deepEqual(
      outcomes.map(({ value }) => [value.result, value.events.map(({ nodes }) => nodes)]),
      [1, 2, 3].map((index) => [index, [`lab-cpu-${index}`]]),
    );
    assert.deepEqual(
      (await pages()).map(({ commit, events }) => [commit, events.map(({ nodes }) => nodes)]),
      [
        [1, ["lab-cpu-0"]],
        [2, ["lab-cpu-1", "lab-cpu-2", "lab-cpu-3"]],
      ],
    );
  });

  it("bill all their time once", async () => {
    const terms = { nodeset: "cpu", machineType: "n2-standard-4", spot: false, sinceMs: 0, untilMs: 9 };
    const bill = (index, isShare) => (fleet) => {
      add(index)(fleet);
      fleet.bill({ ...terms, job: 7, nodeMs: 10 ** index }, isShare);
      fleet.noteUser({ job: index, user: "u" });
    };
    await together(bill(1, false), bill(2, false), bill(3, true));
    assert.equal((await open().read()).head.billedMs, 1110);
    assert.equal((await pages()).at(-1).users.length, 3);
  });

  it("keep a limit exactly, also against another process", async () => {
    const addUpTo5 = (index) => (fleet) => fleet.records().length < 5 && add(index)(fleet);
    const processes = [records, open(), open()];
    const all = Array.from({ length: 30 }, (_, at) => processes[at % 3].transact(addUpTo5(at + 1)));
    const granted = (await timeline.run(Promise.all(all))).flatMap(({ result }) => result || []);
    assert.equal(granted.length, 5);
    assert.deepEqual(new Set(await names()), new Set(granted.map((index) => `lab-cpu-${index}`)));
  });

  it("are not spoilt by one that throws, which leaves no trace", async () => {
    const shortage = { untilMs: 1, size: 1 };
    const mark = (index) => (fleet) => {
      fleet.put("shortages", `zone${index}`, shortage);
      return add(index)(fleet);
    };
    const outcomes = await together(
      mark(1),
      (fleet) => {
        mark(2)(fleet);
        fleet.drop("lab-cpu-1");
        throw new Error("A defect");
      },
      mark(3),
    );
    assert.deepEqual(
      outcomes.map(({ value, reason }) => value?.result ?? reason.message),
      [1, "A defect", 3],
    );
    assert.deepEqual(await names(), ["lab-cpu-0", "lab-cpu-1", "lab-cpu-3"]);
    assert.deepEqual((await open().read()).head.shortages, { zone1: shortage, zone3: shortage });
    assert.equal((await pages()).at(-1).events.length, 2);
  });

  it("are not spoilt by one whose changes Firestore refuses", async function () {
    this.timeout(30_000);
    const text = randomBytes(1_200_000).toString("base64");
    const tooLarge = (fleet) => fleet.put("cooldowns", "cpu", { code: "quota", text, untilMs: 1 });
    const outcomes = await together(...Array.from({ length: 40 }, (_, at) => (at === 25 ? tooLarge : add(at + 1))));
    assert.deepEqual(
      outcomes.flatMap(({ reason }, at) => (reason ? at : [])),
      [25],
    );
    assert.equal((await names()).length, 40);
    assert.ok((await pages()).length <= 10);
  });

  it("fail with their commit if they saw its changes, and the next ones go on", async () => {
    const look = (fleet) => fleet.records().length;
    const outcomes = await together(look, (fleet) => (model.setOutage(true), add(1)(fleet)), look);
    assert.deepEqual(
      outcomes.map(({ value, reason }) => value?.result ?? reason.code),
      [1, "UNAVAILABLE", "UNAVAILABLE"],
    );
    model.setOutage(false);
    assert.equal((await timeline.run(records.transact(look))).result, 1);
  });

  it("keep the records as each left them, and know that those are not the stored ones", async () => {
    const outcomes = await together(add(1), (fleet) => fleet, add(2));
    const seen = outcomes[1].value.result;
    assert.deepEqual([seen.records().length, seen.isChanged], [2, true]);
  });

  it("share their reads, but not one that began before they asked", async () => {
    await together();
    const slowStore = {
      ...store,
      read: (paths) => store.read(paths).then((found) => timeline.sleep(5000).then(() => found)),
    };
    const cold = new FleetStore(slowStore, timeline);
    const before = model.counters.reads;
    await timeline.run(Promise.all(Array.from({ length: 80 }, () => cold.read())));
    assert.ok(model.counters.reads - before <= 4, `${model.counters.reads - before} reads`);

    void cold.read();
    await timeline.run(records.transact(add(1)));
    assert.equal((await timeline.run(cold.read())).records().length, 2);
  });

  it("leave room for another process, however many keep coming", async () => {
    for (let at = 1; at <= 600; at++) timeline.after(at * 100, () => void records.transact(add(at)));
    const other = open();
    for (let at = 1000; at < 1008; at++) {
      await timeline.runFor(1700);
      await timeline.run(other.transact(add(at)), 5000);
    }
    assert.equal((await names()).filter((name) => /-100\d$/.test(name)).length, 8);
  });
});
