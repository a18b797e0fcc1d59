import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { credentials, Metadata, makeGenericClientConstructor } from "@grpc/grpc-js";
import { directStateStore } from "../../../emulator/firestore/direct.ts";
import { FirestoreModel } from "../../../emulator/firestore/model.ts";
import { firestoreService, serveFirestore } from "../../../emulator/firestore/server.ts";
import { cloudPace } from "../../../emulator/store-pace.ts";
import { VirtualTimeline } from "../../../emulator/virtual-timeline.ts";
import { connectStateStore } from "../../../shared/adapters/firestore/state-store.ts";
import { connectionTo } from "../../support/loopback-services.ts";

const DAY_MS = 86_400_000;

describe("the Firestore model at the real service's pace", () => {
  let timeline;
  let model;
  beforeEach(() => {
    timeline = new VirtualTimeline();
    model = Object.assign(new FirestoreModel(timeline), { pace: cloudPace(timeline) });
  });
  const write = (path, body, precondition?) => model.commitInTurn([{ path, fields: { body }, precondition }]);
  const timeOf = async (commit) => {
    const startMs = timeline.nowMs();
    await timeline.run(commit);
    return timeline.nowMs() - startMs;
  };

  it("takes 20 to 100 ms for a commit", async () => {
    const times = [];
    for (let index = 0; index < 200; index++) times.push(await timeOf(write(`a/${index}`, "1")));
    assert.ok(Math.min(...times) >= 20 && Math.min(...times) < 30, String(times));
    assert.ok(Math.max(...times) <= 100 && Math.max(...times) > 90, String(times));
  });

  it("holds a write until a second after the last one to its document", async () => {
    await timeline.run(write("a/b", "1"));
    assert.equal(await timeOf(write("a/b", "2")), 1000);
  });

  it("aborts a commit that another has got ahead of, and writes nothing of it", async () => {
    await timeline.run(write("a/b", "1"));
    const first = write("a/b", "2");
    await timeline.runFor(200);
    const second = assert.rejects(write("a/b", "3"), { code: "ABORTED" });
    await timeline.run(Promise.all([first, second]));
    assert.equal(model.get(["a/b"])[0].fields.body, "2");
  });

  it("checks a precondition at the end of the wait", async () => {
    const { commitTimeUs } = await timeline.run(write("a/b", "1"));
    const commit = write("a/b", "2", commitTimeUs);
    timeline.after(500, () => model.forget());
    assert.equal((await timeline.run(commit)).code, "FAILED_PRECONDITION");
  });
});

describe("the Firestore model", () => {
  it("drops an expired document a day late", async () => {
    const timeline = new VirtualTimeline();
    const store = directStateStore(new FirestoreModel(timeline));
    await store.commit([
      { path: "a/short", body: "1", expiresAtMs: timeline.nowMs() },
      { path: "a/kept", body: "1" },
    ]);
    await timeline.runFor(DAY_MS - 1);
    assert.equal((await store.list("a")).length, 2);
    await timeline.runFor(1);
    assert.deepEqual(
      (await store.list("a")).map(({ path }) => path),
      ["a/kept"],
    );
  });

  it("counts documents as they are billed", async () => {
    const model = new FirestoreModel(new VirtualTimeline());
    const store = directStateStore(model);
    await store.commit([
      { path: "a/1", body: "1" },
      { path: "a/2", body: null },
    ]);
    await store.read(["a/1", "a/2"]);
    await store.list("empty");
    assert.deepEqual(model.counters, { reads: 3, writes: 1, deletes: 1 });
  });

  it("refuses a commit of over 10 MiB", () => {
    const fields = { bodyGzip: randomBytes(1_000_000) };
    const writes = Array.from({ length: 11 }, (_, index) => ({ path: `a/${index}`, fields }));
    assert.throws(() => new FirestoreModel(new VirtualTimeline()).commit(writes), /request exceeds/);
  });
});

describe("the Firestore server", () => {
  const database = "projects/p/databases/slurmburst-c";
  const name = `${database}/documents/a/b`;
  let server;
  let client;
  const identity = () => Metadata.fromHttp2Headers({ authorization: "Bearer test" });
  const call = (method, request, metadata = identity()) =>
    new Promise((resolve, reject) =>
      client[method](request, metadata, (error) => (error ? reject(error) : resolve(null))),
    );
  before(async () => {
    server = await serveFirestore(new FirestoreModel(new VirtualTimeline()), { database: "slurmburst-c" });
    const Firestore = makeGenericClientConstructor(firestoreService(), "Firestore");
    client = new Firestore(new URL(server.url).host, credentials.createInsecure());
  });
  after(async () => {
    client.close();
    await server.close();
  });

  it('answers other calls and options with "not implemented"', async () => {
    await assert.rejects(call("BeginTransaction", { database }), /UNIMPLEMENTED: BeginTransaction: not implemented/);
    const writes = [{ update: { name }, updateMask: { fieldPaths: ["a"] } }];
    await assert.rejects(call("Commit", { database, writes }), /updateMask: not implemented/);
    const structuredQuery = { from: [{ collectionId: "a" }], limit: { value: 1 } };
    const replies = client.RunQuery({ parent: `${database}/documents`, structuredQuery }, identity());
    await assert.rejects(Array.fromAsync(replies), /limit: not implemented/);
  });

  it("refuses a malformed write", async () => {
    const writes = [
      {},
      { delete: "projects/p/databases/other/documents/a/b" },
      { delete: name, currentDocument: { updateTime: { seconds: 1, nanos: 1 } } },
      { update: { name, fields: { body: {} } } },
    ];
    for (const write of writes) await assert.rejects(call("Commit", { database, writes: [write] }), /INVALID_ARGUMENT/);
  });

  it("refuses a call without a token", async () => {
    await assert.rejects(call("Commit", { database }, new Metadata()), /UNAUTHENTICATED/);
  });

  it("makes the adapter throw for a missing database, not report a lost race", async () => {
    const store = await connectStateStore(connectionTo("firestore", server.url), "other");
    const commit = store.commit([{ path: "a/b", body: "1", ifVersion: null }]);
    await assert.rejects(commit, /slurmburst-other does not exist/).finally(() => store.close());
  });

  it("gives the adapter a document that something else wrote as text that no format reads", async () => {
    await call("Commit", { database, writes: [{ update: { name, fields: { other: { stringValue: "x" } } } }] });
    const store = await connectStateStore({ ...connectionTo("firestore", server.url), project: "p" }, "c");
    const [document] = await store.list("a").finally(() => store.close());
    assert.match(document.body, /^No body, but .*"other".*"x"/);
  });
});
