import assert from "node:assert/strict";
import { directBlobs } from "../../../emulator/storage/direct.ts";
import { StorageModel } from "../../../emulator/storage/model.ts";
import { realTimeline } from "../../../emulator/timeline.ts";
import { jsonLog } from "../../../shared/adapters/json-log.ts";
import { OBJECTS } from "../../../shared/core/deployment.ts";
import { InputError } from "../../../shared/core/failure.ts";
import { readConfigFiles } from "../../../shared/workflows/config-files.ts";
import { GoodConfig } from "../../../shared/workflows/good-config.ts";

describe("the last good configuration", () => {
  let storage;
  let blobs;
  let lines;
  const put = (changes) =>
    storage.put("bucket", "config.yaml", JSON.stringify({ slurm_cluster_name: "lab", project: "demo", ...changes }));
  const log = jsonLog(
    "test",
    (line) => lines.push(JSON.parse(line)),
    () => false,
  );
  const start = (ports) => new GoodConfig({ readFiles: () => readConfigFiles(blobs), blobs, log, ...ports });
  const alerts = () => lines.filter(({ alert }) => alert === "bad-config");
  let warm;
  let first;
  beforeEach(async () => {
    lines = [];
    storage = new StorageModel(realTimeline);
    blobs = directBlobs(storage, "gs://bucket");
    put({});
    warm = start();
    first = await warm.load();
    await warm.keep();
  });

  it("gives way to a valid change", async () => {
    put({ mode: "shadow" });
    const { config, version } = await warm.load();
    assert.equal(config.mode, "shadow");
    assert.notEqual(version, first.version);
  });

  for (const [title, spoil, words] of [
    ["an invalid file", () => put({ mode: "sideways" }), /mode/],
    ["a missing file", () => storage.remove("bucket", "config.yaml"), /no config\.yaml/],
    ["another cluster name", () => put({ slurm_cluster_name: "other" }), /slurm_cluster_name cannot change/],
    ["another project", () => put({ project: "other-project" }), /project cannot change/],
  ]) {
    for (const isCold of [false, true]) {
      it(`outlasts ${String(title)} in a ${isCold ? "new" : "warm"} process, with one alert, until that is mended`, async () => {
        const kept = storage.get("bucket", OBJECTS.goodConfig);
        spoil();
        const good = isCold ? start() : warm;
        for (let round = 0; round < 2; round++) assert.equal((await good.load()).version, first.version);
        await good.keep();
        assert.equal(storage.get("bucket", OBJECTS.goodConfig), kept);
        assert.equal(alerts().length, 1);
        assert.match(good.refusal, words);
        put({});
        await good.load();
        assert.equal(good.refusal, undefined);
      });
    }
  }

  it("comes from the spare copy only where there is no own one", async () => {
    storage.createBucket("disk");
    const ports = { blobs: directBlobs(storage, "gs://disk"), spare: blobs };
    put({ mode: "sideways" });
    const agent = start(ports);
    assert.equal((await agent.load()).version, first.version);
    put({ mode: "shadow" });
    await agent.load();
    await agent.keep();
    put({ mode: "sideways" });
    assert.equal((await start(ports).load()).config.mode, "shadow");
  });

  it("does not let a damaged copy block a valid file, or stand in for a wrong one", async () => {
    storage.put("bucket", OBJECTS.goodConfig, "{");
    assert.equal((await start().load()).version, first.version);
    put({ mode: "sideways" });
    await assert.rejects(start().load(), InputError);
  });

  it("does not take an outage for a wrong configuration", async () => {
    storage.setOutage(true);
    await assert.rejects(warm.load());
    assert.deepEqual(alerts(), []);
  });
});
