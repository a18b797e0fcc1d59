import assert from "node:assert/strict";
import { FunctionInstances } from "../../../emulator/function-instances.ts";
import { MAX_INSTANCES, REQUESTS_PER_INSTANCE } from "../../../shared/core/deployment/resources.ts";

describe("a function's instances", () => {
  let instances;
  let seats;
  const send = (count) => Array.from({ length: count }, () => instances.admit((seat) => seats.push(seat)));
  const started = () => new Set(seats.map(({ instance }) => instance)).size;
  beforeEach(() => {
    instances = new FunctionInstances(() => ({}));
    seats = [];
  });

  it("grow only when the others are full", () => {
    send(REQUESTS_PER_INSTANCE);
    assert.equal(started(), 1);
    send(1);
    assert.equal(started(), 2);
  });

  for (const isSpreading of [false, true]) {
    it(`keep a request waiting while the last is full${isSpreading ? ", also when they spread" : ""}`, () => {
      instances.isSpreading = isSpreading;
      send(3);
      assert.equal(started(), isSpreading ? 3 : 1);
      send(MAX_INSTANCES * REQUESTS_PER_INSTANCE - 2);
      assert.deepEqual([started(), seats.length], [MAX_INSTANCES, MAX_INSTANCES * REQUESTS_PER_INSTANCE]);
      seats[5].leave();
      assert.equal(seats[MAX_INSTANCES * REQUESTS_PER_INSTANCE].instance, seats[5].instance);
    });
  }

  it("give no request to one that has crashed", () => {
    send(1);
    instances.drop(seats[0].instance);
    seats[0].leave();
    send(1);
    assert.equal(started(), 2);
  });
});
