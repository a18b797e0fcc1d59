import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { mkdtempSync, rmSync, statSync, truncateSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import sinon from "sinon";
import { directStateStore } from "../../emulator/firestore/direct.ts";
import { FirestoreModel } from "../../emulator/firestore/model.ts";
import { serveFirestore } from "../../emulator/firestore/server.ts";
import { startGoogleFirestore } from "../../emulator/google-emulators.ts";
import { realTimeline } from "../../emulator/timeline.ts";
import { recordsIn } from "../../scripts/agent/pilot-ports.ts";
import { documentFile } from "../../shared/adapters/document-file.ts";
import { connectStateStore } from "../../shared/adapters/firestore/state-store.ts";
import { InvalidCommitError } from "../../shared/ports/state-store.ts";
import { connectionTo, describeOnGoogle, GOOGLE_START_MS } from "../support/loopback-services.ts";

let store;
let model;
let collection;
let a;
let b;
const bodiesOf = async (...paths) => (await store.read(paths)).map((document) => document?.body);
const versionOf = async (path) => (await store.read([path]))[0].version;
const put = (path, body, ifVersion?) => store.commit([{ path, body, ifVersion }]);

function reading() {
  it("reads in the order asked, with gaps and repeats", async () => {
    await store.commit([a, b].map((path) => ({ path, body: path })));
    assert.deepEqual(await bodiesOf(b, `${collection}/none`, a, b), [b, undefined, a, b]);
  });

  it("accepts an empty read and an empty commit", async () => {
    assert.deepEqual(await store.read([]), []);
    assert.equal(await store.commit([]), true);
  });

  it("lists one collection, as reads give it", async () => {
    assert.deepEqual(await store.list(collection), []);
    await store.commit([b, a, `${collection}x/a`, `${a}/inner/a`].map((path) => ({ path, body: "1" })));
    assert.deepEqual(await store.list(collection), await store.read([a, b]));
  });

  it("lists a nested collection, whose parent need not exist, and nothing beside or below it", async () => {
    const inner = [`${a}/pages/1`, `${a}/pages/2`];
    const others = [b, `${b}/pages/1`, `${a}/other/1`, `${a}/pages/1/pages/1`];
    await store.commit([...inner, ...others].map((path) => ({ path, body: path })));
    assert.deepEqual(await store.list(`${a}/pages`), await store.read(inner));
    assert.deepEqual(await store.list(`${collection}/none/pages`), []);
  });

  it("keeps any text as it is", async () => {
    for (const body of ["", '{"a":"é 日本 🙂\\n"}', "é".repeat(20_000), '{"node":"x"},'.repeat(200_000)]) {
      await put(a, body);
      assert.ok((await bodiesOf(a))[0] === body, `a body of ${body.length} characters changed`);
    }
  });

  it("still gives a document that has just expired", async () => {
    await store.commit([{ path: a, body: "1", expiresAtMs: Date.now() - 1000.5 }]);
    assert.deepEqual(await bodiesOf(a), ["1"]);
  });
}

function preconditions() {
  it("creates a document only once", async () => {
    assert.deepEqual([await put(a, "1", null), await put(a, "2", null)], [true, false]);
    assert.deepEqual(await bodiesOf(a), ["1"]);
  });

  it("writes and deletes at the current version only", async () => {
    await put(a, "1");
    const first = await versionOf(a);
    assert.deepEqual(
      [await put(a, "2", first), await put(a, "3", first), await put(a, null, first)],
      [true, false, false],
    );
    assert.deepEqual(await bodiesOf(a), ["2"]);
    assert.equal(await put(a, null, await versionOf(a)), true);
    assert.deepEqual(await bodiesOf(a), [undefined]);
  });

  it("refuses a deleted document's version, also once the same text is back", async () => {
    await put(a, "1");
    const first = await versionOf(a);
    await put(a, null);
    assert.equal(await put(a, "2", first), false);
    await put(a, "1");
    assert.equal(await put(a, "2", first), false);
  });

  it("keeps the version through a write that changes nothing", async () => {
    await put(a, "1");
    const first = await versionOf(a);
    assert.equal(await put(a, "1", first), true);
    assert.equal(await versionOf(a), first);
  });

  it("can demand that a document stays absent", async () => {
    assert.equal(await put(a, null, null), true);
    await put(a, "1");
    assert.equal(await put(a, null, null), false);
    assert.deepEqual(await bodiesOf(a), ["1"]);
  });

  it("lets one of several writers of the same version win", async () => {
    await put(a, "first");
    const first = await versionOf(a);
    const outcomes = await Promise.all([0, 1, 2, 3, 4].map((writer) => put(a, String(writer), first)));
    assert.equal(outcomes.filter(Boolean).length, 1);
    assert.deepEqual(await bodiesOf(a), [String(outcomes.indexOf(true))]);
  });
}

function commits() {
  it("applies nothing of a commit with one failed precondition", async () => {
    await put(b, "old");
    assert.equal(await store.commit([a, b].map((path) => ({ path, body: "new", ifVersion: null }))), false);
    assert.deepEqual(await bodiesOf(a, b), [undefined, "old"]);
  });

  it("commits, reads and lists 600 documents at once", async () => {
    const paths = Array.from({ length: 600 }, (_, index) => `${collection}/${index}`);
    assert.equal(await store.commit(paths.map((path) => ({ path, body: path, ifVersion: null }))), true);
    assert.deepEqual(await bodiesOf(...paths), paths);
    assert.equal((await store.list(collection)).length, 600);
  });
}

function firestoreLimits() {
  it("throws when asked to list a document", async () => {
    await assert.rejects(store.list(a));
  });

  it("throws for a document that packs to over 1 MiB, and writes nothing", async () => {
    const huge = { path: b, body: randomBytes(1_200_000).toString("base64"), ifVersion: null };
    await assert.rejects(store.commit([{ path: a, body: "1" }, huge]), /bytes/);
    assert.deepEqual(await bodiesOf(a, b), [undefined, undefined]);
  });

  it("tells a commit that is too large from one that may have happened", async () => {
    await assert.rejects(put(a, randomBytes(1_200_000).toString("base64")), InvalidCommitError);
  });

  it("throws for a path that names no document", async () => {
    for (const path of [collection, `${collection}/__id__`, `${collection}/..`])
      await assert.rejects(put(path, "1", null));
  });
}

function faults() {
  it("throws in an outage, and has lost nothing after it", async () => {
    await put(a, "1");
    model.setOutage(true);
    const calls = [store.read([a]), store.list(collection), put(a, "2", null)];
    await Promise.all(calls.map((call) => assert.rejects(call, /unavailable/))).finally(() => model.setOutage(false));
    assert.deepEqual(await bodiesOf(a), ["1"]);
  });

  it("throws, and does not say false, for a commit whose reply was lost", async () => {
    model.loseNextReply();
    await assert.rejects(put(a, "1", null), /dropped/);
    assert.deepEqual(await bodiesOf(a), ["1"]);
  });

  it("gets past a moment of contention, in reads and commits", async () => {
    for (const call of [() => put(a, "1", null), () => put(a, "2"), () => bodiesOf(a), () => store.list(collection)]) {
      model.contend(2);
      assert.ok(await call());
    }
    assert.deepEqual(await bodiesOf(a), ["2"]);
  });

  it("takes lasting contention for a lost race, but throws if the caller expects no race", async () => {
    model.contend(Infinity);
    assert.equal(await put(a, "1", null), false);
    await assert.rejects(put(a, "1"), /contention/);
    model.contend(0);
    assert.deepEqual(await store.list(collection), []);
  });

  it("honours no earlier version once the database was emptied", async () => {
    await put(a, "1");
    const first = await versionOf(a);
    model.forget();
    assert.deepEqual(await store.list(collection), []);
    assert.deepEqual(
      [await put(a, "1", first), await put(a, "1", null), await put(a, "2", first)],
      [false, true, false],
    );
  });
}

function overWire(start) {
  let server;
  before(async function () {
    this.timeout(GOOGLE_START_MS);
    server = await start();
    store = await connectStateStore(connectionTo("firestore", server.url), "test");
  });
  after(async () => {
    await store?.close?.();
    await server?.close();
  });
}

function contract(...more) {
  for (const tests of [reading, preconditions, commits, ...more]) tests();
}

describe("state store", () => {
  let testCount = 0;
  beforeEach(() => {
    collection = `things${++testCount}`;
    [a, b] = [`${collection}/a`, `${collection}/b`];
  });

  describe("in memory", () => {
    before(() => (store = directStateStore((model = new FirestoreModel(realTimeline)))));
    contract(firestoreLimits, faults);
  });

  describe("through the client, on the local cloud", () => {
    overWire(() => serveFirestore((model = new FirestoreModel(realTimeline))));
    contract(firestoreLimits, faults);
  });

  describe("in a file", () => {
    let dir;
    const warn = sinon.spy();
    const open = (file = recordsIn(dir)) => (store = documentFile(file, { warn }));
    beforeEach(() => {
      dir = mkdtempSync(join(tmpdir(), "slurmburst-records-"));
      warn.resetHistory();
      open();
    });
    afterEach(() => rmSync(dir, { recursive: true }));
    contract();

    it("gives the next process its documents, but not those that expire, and no version twice", async () => {
      await store.commit([
        { path: a, body: "1" },
        { path: b, body: "1", expiresAtMs: Date.now() },
      ]);
      const first = await versionOf(a);
      open();
      assert.deepEqual(
        [await bodiesOf(a, b), await put(a, "2", first), await put(a, "3", first)],
        [["1", undefined], true, false],
      );
      assert.equal(statSync(join(dir, "pilots.json")).mode & 0o077, 0);
    });

    it("begins anew, with one warning, from a file that is cut short", async () => {
      await put(a, "1");
      truncateSync(join(dir, "pilots.json"), 30);
      open();
      assert.deepEqual([await bodiesOf(a), await put(a, "2", null)], [[undefined], true]);
      open();
      assert.deepEqual([await bodiesOf(a), warn.callCount], [["2"], 1]);
    });

    it("throws for a save that fails, and then goes by the file", async () => {
      const file = recordsIn(dir);
      open({ ...file, save: (text) => file.save(text).then(() => Promise.reject(new Error("no room"))) });
      await assert.rejects(put(a, "1", null), /no room/);
      assert.deepEqual(await bodiesOf(a), ["1"]);
    });
  });

  describeOnGoogle("through the client, on Google's emulator", () => {
    overWire(startGoogleFirestore);
    contract(firestoreLimits);
  });
});
