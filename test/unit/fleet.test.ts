import assert from "node:assert/strict";
import { Fleet } from "../../shared/core/fleet/fleet.ts";
import { newHead } from "../../shared/core/fleet/records.ts";
import { namesOf } from "../../shared/core/fleet/units.ts";
import { isLacking } from "../../shared/core/fleet/vms.ts";

const wanting = (want) => ({ wish: { stamp: 1, want, endedAt: 0 }, vms: [] });

describe("the records that pass a test", () => {
  it("follow each change of a draft, and leave the records that it was made from as they were", () => {
    const first = new Fleet({ head: newHead("id"), shards: new Map() });
    for (const index of [0, 1, 700]) first.set(`lab-cpu-${index}`, wanting("boot"));
    const lackingIn = (fleet) => namesOf(fleet.records(isLacking));
    assert.deepEqual(lackingIn(first), ["lab-cpu-0", "lab-cpu-1", "lab-cpu-700"]);

    const second = new Fleet(first.state);
    second.update("lab-cpu-0", wanting("gone"));
    assert.deepEqual(lackingIn(second), ["lab-cpu-1", "lab-cpu-700"]);
    second.drop("lab-cpu-1");
    second.set("lab-cpu-2", wanting("boot"));
    assert.deepEqual(lackingIn(second), ["lab-cpu-2", "lab-cpu-700"]);
    assert.deepEqual(lackingIn(first), ["lab-cpu-0", "lab-cpu-1", "lab-cpu-700"]);
  });
});
