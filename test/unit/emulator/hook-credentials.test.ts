import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { PubSubModel } from "../../../emulator/pubsub/model.ts";
import { provisionCluster } from "../../../emulator/pubsub/provision.ts";
import { servePubSub } from "../../../emulator/pubsub/server.ts";
import { VirtualTimeline } from "../../../emulator/virtual-timeline.ts";
import { connectionTo, PROJECT } from "../../support/loopback-services.ts";

describe("a hook's publish with a credentials file", () => {
  let dir;
  let model;
  let server;
  let exchange;

  /** In a process of its own, which must end by itself, and whose threads keep to loopback too. */
  async function publish(deadlineMs) {
    const credentialsPath = join(dir, "federation.json");
    await writeFile(join(dir, "subject"), "subject");
    const federation = {
      type: "external_account",
      audience: "test",
      subject_token_type: "urn:ietf:params:oauth:token-type:jwt",
      token_url: `http://127.0.0.1:${exchange.address().port}/token`,
      credential_source: { file: join(dir, "subject") },
    };
    await writeFile(credentialsPath, JSON.stringify(federation));
    const connection = { ...connectionTo("pubsub", server.url), accessToken: undefined, credentialsPath };
    const program = `import { restBus } from "${import.meta.resolve("../../../shared/adapters/pubsub/rest.ts")}";
      const bus = restBus(${JSON.stringify(connection)}, "c", ${deadlineMs});
      console.log(await bus.publish("create", "x").then(() => "sent", (error) => error.message));`;
    await writeFile(join(dir, "hook.mjs"), program);
    const args = ["--import", import.meta.resolve("../../../emulator/loopback-only.ts"), join(dir, "hook.mjs")];
    return (await promisify(execFile)(process.execPath, args, { timeout: 25_000 })).stdout.trim();
  }

  beforeEach(async () => {
    dir = await mkdtemp(join(tmpdir(), "credentials-"));
    model = new PubSubModel(new VirtualTimeline());
    provisionCluster(model, PROJECT, "c", () => async () => 204);
    server = await servePubSub(model);
    await once((exchange = createServer()).listen(0, "127.0.0.1"), "listening");
  });
  afterEach(async () => {
    exchange.close().closeAllConnections();
    await Promise.all([server.close(), rm(dir, { recursive: true })]);
  });

  it("carries the token that the file was exchanged for", async () => {
    exchange.on("request", (_, response) => {
      response.setHeader("content-type", "application/json");
      response.end(JSON.stringify({ access_token: "exchanged", token_type: "Bearer", expires_in: 3600 }));
    });
    assert.equal(await publish(20_000), "sent");
    assert.deepEqual(
      model.history.map(({ caller }) => caller),
      ["exchanged"],
    );
  });

  it("gives up, and lets the process end, when the exchange never answers", async () => {
    assert.match(await publish(1000), /no answer within 1000 ms/);
  });
});
