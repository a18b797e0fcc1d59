import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtemp, readFile, rm, stat, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { hookTokenStep } from "../../../scripts/agent/hook-token.ts";
import { authorizationPath } from "../../../shared/adapters/pubsub/kept-authorization.ts";
import { restBus } from "../../../shared/adapters/pubsub/rest.ts";
import { connectionTo } from "../../support/loopback-services.ts";

describe("the token that the agent keeps for the hooks", function () {
  this.timeout(60_000);
  let dir;
  let server;
  let connection;
  let issued;
  let publishes;
  let statusFor;

  beforeEach(async () => {
    [issued, publishes, statusFor] = [0, [], {}];
    dir = await mkdtemp(join(tmpdir(), "hook-token-"));
    server = createServer(({ url, headers: { authorization = "" } }, response) => {
      if (url !== "/token") publishes.push(authorization);
      response.writeHead(statusFor[authorization] ?? 200, { "content-type": "application/json" });
      response.end(JSON.stringify(url === "/token" ? { access_token: `t${++issued}`, expires_in: 3600 } : {}));
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    const url = `http://127.0.0.1:${server.address().port}`;
    const [credentialsPath, subject] = [join(dir, "federation.json"), join(dir, "subject")];
    const federation = {
      type: "external_account",
      audience: "test",
      subject_token_type: "urn:ietf:params:oauth:token-type:jwt",
      token_url: `${url}/token`,
      credential_source: { file: subject },
    };
    await Promise.all([writeFile(subject, "subject"), writeFile(credentialsPath, JSON.stringify(federation))]);
    connection = { ...connectionTo("pubsub", url), accessToken: undefined, credentialsPath };
    await hookTokenStep(connection, dir)();
  });
  afterEach(async () => {
    server.close().closeAllConnections();
    await rm(dir, { recursive: true });
  });

  const publish = () => restBus(connection, "c", 30_000, dir).publish("create", "x");

  it("is private, and spares a hook the exchange", async () => {
    await publish();
    assert.equal((await stat(authorizationPath(dir))).mode & 0o777, 0o600);
    assert.deepEqual([issued, publishes], [1, ["Bearer t1"]]);
  });

  it("gives way to the hook's own once it has expired", async () => {
    statusFor["Bearer t1"] = 401;
    await publish();
    assert.deepEqual(publishes, ["Bearer t1", "Bearer t2"]);
  });

  it("is not blamed for an outage", async () => {
    statusFor["Bearer t1"] = 503;
    await assert.rejects(publish(), /HTTP 503/);
    assert.deepEqual(publishes, ["Bearer t1"]);
  });

  it("is done without when it is damaged, until the agent writes it again", async () => {
    const step = hookTokenStep(connection, dir);
    await step();
    await writeFile(authorizationPath(dir), '{"format":1,"headers":7}');
    await publish();
    await step();
    assert.deepEqual(publishes, ["Bearer t3"]);
    assert.match(await readFile(authorizationPath(dir), "utf8"), /Bearer t2/);
  });
});
