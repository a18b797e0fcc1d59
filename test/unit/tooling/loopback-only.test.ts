import assert from "node:assert/strict";
import { connectHost, isLoopback, isOwnAddress } from "../../../emulator/loopback-only.ts";

// Only the predicates are tested: a test of the guard itself would, if it failed, make the very connection.
describe("the loopback guard", () => {
  it("accepts loopback in each of its spellings", () => {
    for (const host of ["127.0.0.1", "127.255.3.4", "::1", "0:0:0:0:0:0:0:1", "::ffff:127.0.0.1", "LocalHost"]) {
      assert.equal(isLoopback(host), true, host);
    }
  });

  it("refuses other addresses, and names that only look local", () => {
    for (const host of [
      "192.0.2.1",
      "128.0.0.1",
      "0.0.0.0",
      "::",
      "2001:db8::1",
      "127.0.0.1.example",
      "localhost.example",
      "",
    ]) {
      assert.equal(isLoopback(host), false, host);
    }
  });

  it("takes an interface's own address for this machine, and not its neighbour's", () => {
    const interfaces = { eth0: [{ address: "192.0.2.7" }] };
    assert.deepEqual([isOwnAddress("192.0.2.7", interfaces), isOwnAddress("192.0.2.1", interfaces)], [true, false]);
  });

  it("finds the host in each form of connect's arguments", () => {
    assert.equal(connectHost([80, "a.example"]), "a.example");
    assert.equal(connectHost([{ host: "a.example", port: 80, path: null }]), "a.example");
    assert.equal(connectHost([[{ host: "a.example", port: 80 }, null]]), "a.example");
  });

  it("takes a Unix socket or a bare port for this machine", () => {
    for (const args of [["a.sock"], [{ path: "a.sock", host: "a.example" }], [80, () => {}], [{ port: 80 }]]) {
      assert.equal(connectHost(args), "localhost");
    }
  });
});
