import assert from "node:assert/strict";
import { serveCompute } from "../../emulator/compute/server.ts";
import { connectCompute } from "../../shared/adapters/compute/google-api.ts";
import { GoogleClients } from "../../shared/adapters/compute/google-clients.ts";
import { credentialsFor } from "../../shared/adapters/credentials.ts";
import { A, adapterOver, B, computeOnVirtualTime, names } from "../support/compute.ts";
import { connectionTo, PROJECT } from "../support/loopback-services.ts";

/** A client sends one for each map that was left out. */
const withoutEmptyMaps = (body) =>
  JSON.parse(JSON.stringify(body), (_, value) => (JSON.stringify(value) === "{}" ? undefined : value));

describe("Google's Compute clients, beside our REST calls", function () {
  this.timeout(120_000);
  const compute = computeOnVirtualTime();
  let server;
  let rest;
  let clients;
  before(async () => {
    server = await serveCompute(compute.model);
    const connection = connectionTo("compute", server.url);
    rest = (await connectCompute(connection)).api;
    const address = { root: new URL(server.url), version: "v1", universeDomain: connection.universeDomain } as const;
    clients = new GoogleClients({ ...address, ...(await credentialsFor(connection, "compute")) });
  });
  after(() => server.close());

  const machineType = (name) => ({
    method: "machineTypes.get",
    params: { project: PROJECT, zone: A, machineType: name },
  });

  for (const [what, status, call] of [
    ["answer", 200, machineType("a2-highgpu-2g")],
    ["error", 404, machineType("z9-standard-4")],
  ] as const) {
    it(`get the same ${what}`, async () => {
      const reply = await clients.call(call);
      assert.equal(reply.status, status);
      assert.deepEqual(reply, await rest.call(call));
    });
  }

  it("send the same create call, which makes the VMs", async () => {
    const lab = adapterOver(compute, { ...rest, call: (call) => clients.call(call) ?? rest.call(call) });
    const launch = await lab.plan({ zones: [A, B] });
    const handle = await lab.capacity.create(launch);
    assert.equal(await adapterOver(compute, rest).capacity.create(launch), handle);
    const [first, second] = compute.model.calls().filter(({ method }) => method.endsWith("bulkInsert"));
    assert.deepEqual(withoutEmptyMaps(first.body), withoutEmptyMaps(second.body));
    const { made } = await lab.finish(launch, handle);
    assert.deepEqual(made.map(({ name }) => name).sort(), names(2));
  });

  it("leave to REST a call with a null, which they would drop", () => {
    const body = { instanceProperties: { scheduling: { instanceTerminationAction: null } } };
    assert.equal(
      clients.call({ method: "instances.bulkInsert", params: { project: PROJECT, zone: A }, body }),
      undefined,
    );
  });
});
