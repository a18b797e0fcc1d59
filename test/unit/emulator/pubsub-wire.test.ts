import assert from "node:assert/strict";
import { Client, credentials, status } from "@grpc/grpc-js";
import { PubSubModel } from "../../../emulator/pubsub/model.ts";
import { PROTOS } from "../../../emulator/pubsub/protos.ts";
import { provisionCluster } from "../../../emulator/pubsub/provision.ts";
import { servePubSub } from "../../../emulator/pubsub/server.ts";
import { VirtualTimeline } from "../../../emulator/virtual-timeline.ts";
import { connectBus } from "../../../shared/adapters/pubsub/client.ts";
import { topicPath } from "../../../shared/adapters/pubsub/paths.ts";
import { restBus } from "../../../shared/adapters/pubsub/rest.ts";
import { connectionTo, PROJECT } from "../../support/loopback-services.ts";

const AMPLE_MS = 20_000;
const topic = topicPath(PROJECT, "c", "create");
let model;
let server;
let client;

const encode = (type, message) => Buffer.from(PROTOS.lookupType(`google.pubsub.v1.${type}`).encode(message).finish());
const same = (bytes) => bytes;
/** Gives the call's error, or null. */
const callGrpc = (method, bytes) =>
  new Promise((resolve) => client.makeUnaryRequest(`/google.pubsub.v1.${method}`, same, same, bytes, resolve));

async function post(path, body) {
  const text = typeof body === "string" ? body : JSON.stringify(body);
  const response = await fetch(`${server.url}/v1/${path}`, { method: "POST", body: text });
  return { status: response.status, message: (await response.json()).error?.message };
}

function publishers() {
  it("knows a publisher by its token, over REST and gRPC", async () => {
    await restBus(connectionTo("pubsub", `${server.url}/`, "hook"), "c", AMPLE_MS).publish("create", "é");
    const bus = await connectBus(connectionTo("pubsub", server.url, "agent"), "c");
    await bus.publish("delete", "2").finally(() => bus.close());
    assert.deepEqual(
      model.history.map(({ topic, body, caller }) => [topic, body, caller]),
      [
        ["slurmburst-c-create", "é", "hook"],
        ["slurmburst-c-delete", "2", "agent"],
      ],
    );
  });

  it("gives a hook the service's own words in an outage", async () => {
    model.setOutage(true);
    const bus = restBus(connectionTo("pubsub", server.url), "c", AMPLE_MS);
    await assert.rejects(bus.publish("create", "x"), /create topic .* HTTP 503: .*currently unavailable/);
  });

  it("gets a publish again from the client when the reply was lost", async () => {
    model.loseNextReply();
    const bus = await connectBus(connectionTo("pubsub", server.url), "c");
    await bus.publish("create", "x").finally(() => bus.close());
    assert.deepEqual(
      model.history.map(({ body }) => body),
      ["x", "x"],
    );
  });

  it("tells a hook that its token lacks a project", async () => {
    const bus = restBus({ ...connectionTo("pubsub", server.url), project: undefined }, "c", AMPLE_MS);
    await assert.rejects(bus.publish("create", "x"), /Set `project`/);
  });
}

function refusals() {
  const one = { data: "eA==" };
  const BAD_REQUESTS: [string, unknown, RegExp][] = [
    ["broken JSON", "{", /Invalid JSON/],
    ["an unknown field", { messages: [{ ...one, colour: "red" }] }, /Unknown name "colour"/],
    ["a message where a list belongs", { messages: one }, /must be a list/],
    ["data that is not base64", { messages: [{ data: "{}" }] }, /base64/],
    ["an attribute that is not text", { messages: [{ attributes: { a: 1 } }] }, /must be a string/],
    ["a long attribute", { messages: [{ attributes: { a: "x".repeat(1025) } }] }, /1024 bytes/],
    ["no message", {}, /no message/],
    ["an empty message beside a good one", { messages: [one, {}] }, /needs data/],
    ["1,001 messages", { messages: Array(1001).fill(one) }, /1000 messages/],
  ];
  for (const [what, body, complaint] of BAD_REQUESTS) {
    it(`refuses a REST publish with ${what}`, async () => {
      const reply = await post(`${topic}:publish`, body);
      assert.match(reply.message, complaint);
      assert.deepEqual([reply.status, model.history], [400, []]);
    });
  }

  it("refuses a gRPC publish over 10 MB", async () => {
    const request = encode("PublishRequest", { topic, messages: [{ data: Buffer.alloc(10_000_001) }] });
    assert.match((await callGrpc("Publisher/Publish", request)).message, /INVALID_ARGUMENT.*over the limit/);
  });

  it("refuses a gRPC request that the protos do not describe", async () => {
    const good = encode("PublishRequest", { topic, messages: [{ data: Buffer.from("x") }] });
    const field15 = Buffer.concat([good, Buffer.from([15 << 3, 1])]);
    assert.match((await callGrpc("Publisher/Publish", field15)).message, /INVALID_ARGUMENT.*no field number 15/);
    assert.equal((await callGrpc("Publisher/Publish", good.subarray(0, -1))).code, status.INVALID_ARGUMENT);
    assert.equal(await callGrpc("Publisher/Publish", good), null);
  });

  it('answers other calls and options with "not implemented"', async () => {
    for (const method of ["Publisher/DeleteTopic", "Subscriber/StreamingPull", "SchemaService/GetSchema"]) {
      assert.match((await callGrpc(method, Buffer.alloc(0))).message, /UNIMPLEMENTED: \w+ is not implemented/);
    }
    const ordered = { messages: [{ ...one, orderingKey: "k" }] };
    for (const reply of [await post(`${topic}:setIamPolicy`, {}), await post(`${topic}:publish`, ordered)]) {
      assert.equal(reply.status, 501);
      assert.match(reply.message, /not implemented/);
    }
  });
}

describe("the Pub/Sub server", () => {
  beforeEach(async () => {
    model = new PubSubModel(new VirtualTimeline());
    provisionCluster(model, PROJECT, "c", () => async () => 204);
    server = await servePubSub(model);
    client = new Client(new URL(server.url).host, credentials.createInsecure());
  });
  afterEach(async () => {
    client.close();
    await server.close();
  });
  publishers();
  refusals();
});
