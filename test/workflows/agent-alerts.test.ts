import assert from "node:assert/strict";
import { directBus } from "../../emulator/pubsub/direct.ts";
import { VirtualProcess } from "../../scripts/dev/simulator/virtual/process.ts";
import { AlertRelay } from "../../shared/workflows/agent/alert-relay.ts";
import { MINUTE, startCluster } from "../support/virtual-cluster.ts";

describe("the agent's alerts", () => {
  let cluster, file, isCutOff, isDiskBroken;
  beforeEach(async () => {
    cluster = await startCluster();
    [file, isCutOff, isDiskBroken] = [undefined, false, false];
  });

  function startAgent() {
    const process = new VirtualProcess("agent", cluster.around);
    const bus = process.connect("bus", directBus(cluster.pubsub, cluster.project, cluster.name, "agent"));
    const onDisk = (act) => (isDiskBroken ? Promise.reject(new Error("EIO")) : Promise.resolve(act()));
    const relay = new AlertRelay(process.log, process.clock);
    const routine = relay.routine({
      bus: { publish: (...args) => (isCutOff ? Promise.reject(new Error("unreachable")) : bus.publish(...args)) },
      clock: process.clock,
      backlog: { load: () => onDisk(() => file), save: (text) => onDisk(() => (file = text)) },
    });
    void routine.run(new AbortController().signal);
    return { log: relay.log, crash: () => process.crash() };
  }
  const relayed = () => cluster.logs.filter(({ source, fields }) => source === "delete" && fields.alert);
  const texts = () => relayed().map(({ message }) => message);

  it("are logged once by a function, as errors, even while slurmctld is down and the cluster is paused", async () => {
    cluster.slurm.stopController();
    cluster.setControls({ isPaused: true });
    const { log } = startAgent();
    log.error("Slurm refused", { alert: "bad-config", severity: "DEBUG" });
    log.error("No alert");
    log.info("Not acted on", { alert: "orphans" });
    await cluster.run(5 * MINUTE);
    const [{ level, fields }] = relayed();
    assert.deepEqual(texts(), ["Slurm refused"]);
    assert.deepEqual(
      [level, fields.alert, fields.raisedBy, fields.details, fields.severity],
      ["error", "bad-config", "agent", '{"severity":"DEBUG"}', undefined],
    );
  });

  it("outlast an outage of Pub/Sub and a crash in it, and are not sent again by a later agent", async () => {
    isCutOff = true;
    const first = startAgent();
    first.log.error("Spent", { alert: "budget" });
    await cluster.run(MINUTE);
    first.crash();
    isCutOff = false;
    for (let starts = 0; starts < 2; starts++) {
      const next = startAgent();
      await cluster.run(MINUTE);
      next.crash();
    }
    assert.deepEqual(texts(), ["Spent"]);
  });

  it("are bounded in an outage, where a flood of one alert pushes out no other", async () => {
    isCutOff = true;
    const { log } = startAgent();
    log.error("Rare", { alert: "damaged-spool" });
    for (let count = 0; count < 500; count++) log.error(`${count} ${"x".repeat(9000)}`, { alert: "brake" });
    await cluster.run(MINUTE);
    isCutOff = false;
    await cluster.run(MINUTE);
    assert.deepEqual(
      [texts().length, texts()[0], texts()[20].slice(0, 3), texts()[20].length],
      [21, "Rare", "499", 2000],
    );
  });

  for (const [title, harm] of [
    ["the disk fails", () => (isDiskBroken = true)],
    ["the file of unsent ones is damaged", () => (file = "{")],
  ] as const) {
    it(`are sent when ${title}`, async () => {
      harm();
      startAgent().log.error("Unreadable", { alert: "damaged-spool" });
      await cluster.run(MINUTE);
      assert.deepEqual(texts(), ["Unreadable"]);
    });
  }
});
