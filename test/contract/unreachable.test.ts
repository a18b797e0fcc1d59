import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { FirestoreModel } from "../../emulator/firestore/model.ts";
import { serveFirestore } from "../../emulator/firestore/server.ts";
import { PubSubModel } from "../../emulator/pubsub/model.ts";
import { provisionCluster } from "../../emulator/pubsub/provision.ts";
import { servePubSub } from "../../emulator/pubsub/server.ts";
import { PortClaims } from "../../emulator/slurm/ports.ts";
import { StorageModel } from "../../emulator/storage/model.ts";
import { serveStorage } from "../../emulator/storage/server.ts";
import { realTimeline } from "../../emulator/timeline.ts";
import { connectStateStore } from "../../shared/adapters/firestore/state-store.ts";
import { connectBus, connectInbox } from "../../shared/adapters/pubsub/client.ts";
import { restBus } from "../../shared/adapters/pubsub/rest.ts";
import { connectBlobs } from "../../shared/adapters/storage/blobs.ts";
import { connectionTo, PROJECT } from "../support/loopback-services.ts";

/** Left to themselves the clients wait for a minute or more, which the test's own time limit would catch. */
const DEADLINE_MS = 700;

function startPubSub() {
  const model = new PubSubModel(realTimeline);
  provisionCluster(model, PROJECT, "test", () => async () => 204);
  return servePubSub(model);
}

const ADAPTERS = {
  "the state store": {
    serve: () => serveFirestore(new FirestoreModel(realTimeline)),
    open: (url) => connectStateStore(connectionTo("firestore", url), "test", DEADLINE_MS),
    calls: (store) => [store.read(["a/b"]), store.list("a"), store.commit([{ path: "a/b", body: "1" }])],
    complaint: /Cannot (read|write to) the Firestore database slurmburst-test: /,
  },
  blobs: {
    serve: () => serveStorage(new StorageModel(realTimeline, { buckets: ["bucket"] })),
    open: (url) => connectBlobs(connectionTo("storage", url), "gs://bucket", DEADLINE_MS),
    calls: (blobs) => [blobs.read("a"), blobs.list("a"), blobs.write("a", "1"), blobs.write("b", "1", null)],
    complaint: /Cannot (read|list|write) gs:\/\/bucket\/[ab]: /,
  },
  "the bus": {
    serve: startPubSub,
    open: (url) => connectBus(connectionTo("pubsub", url), "test", DEADLINE_MS),
    calls: (bus) => [bus.publish("create", "x")],
    complaint: /Cannot publish to \S+slurmburst-test-create: /,
  },
  "the hooks' bus": {
    serve: startPubSub,
    open: (url) => restBus(connectionTo("pubsub", url), "test", DEADLINE_MS),
    calls: (bus) => [bus.publish("create", "x")],
    complaint: /Cannot publish to the create topic at http:\S+: /,
  },
  "the inbox": {
    serve: startPubSub,
    open: (url) => connectInbox(connectionTo("pubsub", url), "test", DEADLINE_MS),
    // A pull cannot tell silence from an empty subscription, so it may also come back empty.
    calls: (inbox) => [Promise.all([inbox.pull(50), inbox.acknowledge(["id"])])],
    complaint: /Cannot (pull from|acknowledge on) \S+slurmburst-test-commands: /,
  },
};

/** The network between an adapter and its service, on a port that stays the same. */
class Link {
  port;
  #sockets = new Set<Socket>();
  #isSilent = false;
  #listener;

  constructor(serviceUrl, port) {
    this.port = port;
    this.#listener = createServer((near) => {
      const far = connect(Number(new URL(serviceUrl).port), "127.0.0.1");
      for (const [from, to] of [
        [near, far],
        [far, near],
      ]) {
        this.#sockets.add(from);
        from
          .on("data", (bytes) => to.write(bytes))
          .on("error", () => {})
          .on("close", () => to.destroy());
        if (this.#isSilent) from.pause();
      }
    });
  }

  async restore() {
    this.#isSilent = false;
    for (const socket of this.#sockets) socket.resume();
    if (!this.#listener.listening) await once(this.#listener.listen(this.port, "127.0.0.1"), "listening");
  }

  silence() {
    this.#isSilent = true;
    for (const socket of this.#sockets) socket.pause();
  }

  refuse() {
    this.#listener.close();
    for (const socket of this.#sockets) socket.destroy();
  }
}

describe("an adapter whose service is unreachable", () => {
  // The system could give a port of its own choice to another process while the link is closed.
  const ports = new PortClaims("127.0.0.1");
  after(() => ports.release());

  for (const [name, { serve, open, calls, complaint }] of Object.entries(ADAPTERS)) {
    describe(name, () => {
      let server;
      let link;
      let adapter;
      const allFail = () => Promise.all(calls(adapter).map((call) => assert.rejects(call, complaint)));
      async function allWorkSoon() {
        for (let triesLeft = 50; ; triesLeft--) {
          const failed = (await Promise.allSettled(calls(adapter))).find(({ status }) => status === "rejected");
          if (failed === undefined) return;
          if (triesLeft === 0) throw failed.reason;
          await sleep(100);
        }
      }
      beforeEach(async () => {
        server = await serve();
        link = new Link(server.url, await ports.take());
        await link.restore();
        adapter = await open(`http://127.0.0.1:${link.port}`);
      });
      afterEach(async () => {
        await adapter.close?.();
        link.refuse();
        await server.close();
      });

      for (const [fault, state] of [
        ["refuse", "closed"],
        ["silence", "silent"],
      ]) {
        it(`fails while the port is ${state}, at the start or later, and works again each time`, async () => {
          for (let round = 0; round < 2; round++) {
            link[fault]();
            await allFail();
            await link.restore();
            await allWorkSoon();
          }
        });
      }
    });
  }
});
