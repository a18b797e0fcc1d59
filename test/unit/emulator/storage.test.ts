import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { StorageModel } from "../../../emulator/storage/model.ts";
import { serveStorage } from "../../../emulator/storage/server.ts";
import { VirtualTimeline } from "../../../emulator/virtual-timeline.ts";
import { connectBlobs } from "../../../shared/adapters/storage/blobs.ts";
import { connectionTo } from "../../support/loopback-services.ts";

const OBJECTS = "/storage/v1/b/bucket/o";
const HEADERS = { authorization: "Bearer test", "content-type": "multipart/related; boundary=B" };
let model;
let server;

async function call(method, path, body?, headers: object = HEADERS) {
  const response = await fetch(server.url + path, { method, headers, body });
  return `${response.status} ${(await response.json()).error?.message}`;
}

function upload(metadata, end = "--B--") {
  const body = `--B\r\nA: b\r\n\r\n${JSON.stringify(metadata)}\r\n--B\r\nA: b\r\n\r\ntext\r\n${end}`;
  return call("POST", `/upload${OBJECTS}?uploadType=multipart&name=a`, body);
}

function refusals() {
  it('answers other calls with "not implemented"', async () => {
    assert.match(await call("DELETE", `${OBJECTS}/a`), /^501 .*not implemented/);
    assert.match(await call("POST", `/upload${OBJECTS}?uploadType=resumable&name=a`), /^501 .*not implemented/);
  });

  it("refuses an unknown parameter, a malformed name and a missing token", async () => {
    assert.match(await call("GET", `${OBJECTS}?colour=red`), /^400 .*colour/);
    assert.match(await call("GET", `${OBJECTS}/%E0`), /^400 .*percent-encoded/);
    assert.match(await call("GET", OBJECTS, undefined, {}), /^401 /);
  });

  it("stores nothing of an upload with an unknown field, a wrong hash or no end", async () => {
    assert.match(await upload({ colour: "red" }), /^400 .*colour/);
    assert.match(await upload({ md5Hash: "AAAA" }), /^400 .*does not match/);
    assert.match(await upload({}, ""), /^400 Malformed/);
    assert.equal(model.get("bucket", "a"), undefined);
    assert.match(await upload({}), /^200 /);
    assert.equal(model.get("bucket", "a"), "text");
  });

  it("makes the adapter throw for a denied read, not report absence", async () => {
    model.deniedCallers.add("stranger");
    const blobs = await connectBlobs(connectionTo("storage", server.url, "stranger"), "gs://bucket");
    await assert.rejects(blobs.read("a"), /Cannot read gs:\/\/bucket\/a: .*permission/);
  });
}

function spoiledDownloads() {
  const SPOILERS = {
    "is cut off": (response, bytes) => response.write(bytes.subarray(0, 3), () => response.destroy()),
    "is reset before its headers": (response) => response.destroy(),
    "has a changed byte": (response, bytes) => response.end(bytes.fill("?", 0, 1)),
  };
  for (const [what, spoil] of Object.entries(SPOILERS)) {
    it(`is asked again by the adapter when a download ${what}`, async () => {
      model.put("bucket", "a", "the whole text");
      const relay = async (request, response) => {
        const reply = await fetch(server.url + request.url, { headers: HEADERS });
        const bytes = Buffer.from(await reply.arrayBuffer());
        response.writeHead(reply.status, Object.fromEntries(reply.headers));
        if (request.url.includes("alt=media") && model.counters.downloads === 1) spoil(response, bytes);
        else response.end(bytes);
      };
      const proxy = createServer((request, response) => void relay(request, response));
      await once(proxy.listen(0, "127.0.0.1"), "listening");
      try {
        const blobs = await connectBlobs(
          connectionTo("storage", `http://127.0.0.1:${proxy.address().port}`),
          "gs://bucket",
        );
        assert.deepEqual([(await blobs.read("a")).text, model.counters.downloads], ["the whole text", 2]);
      } finally {
        proxy.close().closeAllConnections();
      }
    });
  }
}

describe("the Storage server", () => {
  beforeEach(async () => {
    model = new StorageModel(new VirtualTimeline(), { buckets: ["bucket"] });
    server = await serveStorage(model);
  });
  afterEach(() => server.close());
  refusals();
  spoiledDownloads();
});
