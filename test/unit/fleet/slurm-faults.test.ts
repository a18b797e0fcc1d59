import assert from "node:assert/strict";
import { openBreakerCause } from "../../../shared/core/fleet/failure/breaker.ts";
import { recordSlurmFault, streakAfterFault } from "../../../shared/core/fleet/failure/slurm-faults.ts";
import { applyWish } from "../../../shared/core/fleet/intake/apply-wish.ts";
import { BOOT, eventsOf, fleetOf, NODE, NOW_MS, SUSPENDED, situationOf, verdictWith, vmWith } from "./draft.ts";
import { LOW_MEMORY, OFF, REFUSED, SICK, stateOf, UNHEALTHY } from "./node-states.ts";

const LIFE = { endedAt: 10, stage: "up" };

describe("a fault that Slurm found", () => {
  const JOINED = { vms: [vmWith({ hasJoined: true, createdAtMs: NOW_MS - 1 })] };
  const FRESH = { vms: [vmWith({ createdAtMs: NOW_MS - 1 })] };
  const ENDED = { wish: SUSPENDED, vms: [], lastVmAtMs: NOW_MS - 1 };
  const UNJOINED = { ...ENDED, unjoined: { createdAtMs: NOW_MS - 1, hadTime: true } };
  const FAILED_CHECK = `IDLE+DRAIN: ${UNHEALTHY}`;
  /** A power-down has cleared the drain, and left its Reason. */
  const CLEARED = `${OFF}: ${UNHEALTHY}`;
  const TIMED_OUT = "DOWN+POWERED_DOWN: ResumeTimeout reached";

  function noted(state: string, record: object, count = 1, life = {}) {
    const fleet = fleetOf({ [NODE]: record }, { vmFaults: { cpu: { count, atMs: NOW_MS - 2 }, gpu: { count: 1 } } });
    // Twice, as each pass sees the same fault until the node has been repaired.
    for (let pass = 0; pass < 2; pass++)
      recordSlurmFault(
        fleet,
        NODE,
        fleet.get(NODE),
        { state: stateOf(state), life: { ...LIFE, ...life } },
        situationOf(),
      );
    return fleet;
  }

  const CASES: [title: string, state: string, record: object, run: number | undefined, boots: number, code?: string][] =
    [
      ["counts once while its jobs run", "MIXED+DRAIN: Epilog error", JOINED, 2, 0, "slurm-fault"],
      ["counts for a VM that fell silent", "DOWN: Not responding", JOINED, 2, 0, "slurm-fault"],
      ["counts for a VM whose join no pass saw", SICK, FRESH, 2, 0, "slurm-fault"],
      ["is a failed boot if the first registration is refused", REFUSED, FRESH, 1, 1, "low-memory"],
      ["is none if the VM had joined", REFUSED, JOINED, 2, 0, "low-memory"],
      ["is none if the node runs a job", REFUSED.replace("IDLE", "MIXED"), FRESH, 2, 0, "low-memory"],
      ["is none for an adopted VM", REFUSED, { vms: [vmWith({ isClaimed: undefined })] }, 1, 0, "low-memory"],
      ["does not count for a healthy node", "IDLE", JOINED, 1, 0],
      ["does not count for a person's Reason", "DOWN: Epilog error", JOINED, 1, 0],
      ["does not count for a late slurmd", "DOWN: ResumeTimeout reached", JOINED, 1, 0],
      ["does not count for a node that is off", `${OFF}+DRAIN: Epilog error`, JOINED, 1, 0],
      ["does not count for a node that we failed", SICK, { ...JOINED, verdict: verdictWith() }, 1, 0],
      ["does not count for a stopped VM", "DOWN: Not responding", { vms: [vmWith({ state: "stopped" })] }, 1, 0],
      ["does not count for a VM in repair", "DOWN: Not responding", { vms: [vmWith({ state: "repairing" })] }, 1, 0],
      ["counts after the VM has gone", `${OFF}+DRAIN: Epilog error`, ENDED, 2, 0, "slurm-fault"],
      ["counts after a short life", `${OFF}+DRAIN: Epilog error`, UNJOINED, 2, 0, "slurm-fault"],
      ["does not count by a record of release 0.1.0", SICK, { ...UNJOINED, lastVmAtMs: undefined }, 1, 0],
      ["counts for a failed check", FAILED_CHECK, JOINED, 2, 0, "unhealthy"],
      ["counts for a failed check whose drain is cleared", CLEARED, { ...ENDED, lastVmId: "1" }, 2, 0, "unhealthy"],
      ["is forgotten if that check was of an earlier VM", CLEARED, { ...ENDED, lastVmId: "2" }, undefined, 0],
      ["is forgotten if no VM is named", CLEARED.replace(" (VM 1)", ""), ENDED, undefined, 0],
      ["is forgotten when a named VM's life ends well", OFF, { ...ENDED, lastVmId: "1" }, undefined, 0],
      ["is forgotten when a life ends well", OFF, ENDED, undefined, 0],
      ["is not forgotten when a person ends a life", `${OFF}+DRAIN: mine : Epilog error`, ENDED, 1, 0],
      ["is a failed boot at ResumeTimeout", TIMED_OUT, UNJOINED, 1, 1],
      ["is none if the VM came too late", TIMED_OUT, { ...UNJOINED, unjoined: { createdAtMs: NOW_MS } }, 1, 0],
      ["is none if the VM was not waited for", TIMED_OUT, ENDED, 1, 0],
      ["is a failed boot after a refused VM has gone", `${OFF}+DRAIN: Low CPUs`, UNJOINED, 1, 1],
    ];
  for (const [title, state, record, run, boots, code] of CASES) {
    it(title, () => {
      const fleet = noted(state, record);
      const { vmFaults, breakers } = fleet.head;
      const codes = eventsOf(fleet, "failed").map((event) => event.code);
      assert.deepEqual([vmFaults.cpu?.count, breakers.cpu?.failures ?? 0, codes], [run, boots, code ? [code] : []]);
      assert.equal(vmFaults.gpu.count, 1);
      const { vms, verdict } = fleet.get(NODE);
      assert.deepEqual([vms[0]?.doom, verdict], [undefined, record.verdict]);
      assert.equal(vms[0]?.keepsConsole === true, (boots > 0 || code === "unhealthy") && vms.length > 0);
    });
  }

  const TOLD: [state: string, record: object, kind: string, text: string][] = [
    [SICK, JOINED, "failed", "Slurm drained the node: Epilog error"],
    [FAILED_CHECK, JOINED, "failed", "The node is unhealthy (xid): Xid 79"],
    ["DOWN: Not responding", JOINED, "failed", "Slurm set the node DOWN: Not responding"],
    ["IDLE+DRAIN+INVALID_REG", JOINED, "failed", "Slurm drained the node: its registration was refused"],
    [REFUSED, FRESH, "lost", `The VM ran but registered with too little memory (${LOW_MEMORY})`],
    [
      "IDLE+DRAIN: Low CPUs",
      FRESH,
      "lost",
      "The VM ran but registered with less than slurm.conf gives its node (Low CPUs)",
    ],
    [TIMED_OUT, UNJOINED, "lost", "The VM ran but never joined Slurm"],
  ];
  for (const [state, record, kind, text] of TOLD) {
    it(`is told as "${text}"`, () => {
      const told = eventsOf(noted(state, record), kind).map((event) => [event.nodes, event.text]);
      assert.deepEqual(told, [[NODE, text]]);
    });
  }

  const UNCOUNTED = [
    ["a fault of a node in no nodeset", "login", SICK, JOINED],
    ["a good life of a node in no nodeset", "login", OFF, ENDED],
    ["a good life in a nodeset without faults", NODE, OFF, ENDED],
  ] as const;
  for (const [what, name, state, record] of UNCOUNTED) {
    it(`has no count written for ${what}`, () => {
      const fleet = fleetOf({ [name]: record });
      recordSlurmFault(fleet, name, fleet.get(name), { state: stateOf(state), life: LIFE }, situationOf());
      assert.equal(fleet.head.vmFaults, undefined);
    });
  }

  it("opens the breaker at the third VM in a row", () => {
    assert.equal(openBreakerCause(noted(SICK, JOINED, 1), "cpu", situationOf()), undefined);
    assert.match(
      openBreakerCause(noted(SICK, JOINED, 2), "cpu", situationOf()).text,
      /Slurm found a fault in 3 VMs in a row.*Epilog error/,
    );
    assert.match(openBreakerCause(noted(FAILED_CHECK, JOINED, 2), "cpu", situationOf()).text, /The health check found/);
  });

  const RUN = { count: 2, atMs: 1000 };
  const RUNS: [title: string, run: object | undefined, createdAtMs: number, nowMs: number, next: object][] = [
    ["begins a run", undefined, 0, 2000, { count: 1, atMs: 2000 }],
    ["adds to it for a VM made after the last fault", RUN, 1001, 3_601_000, { count: 3, atMs: 3_601_000 }],
    ["adds nothing for a VM that was there then", RUN, 1000, 2000, RUN],
    ["begins a new run after an hour", RUN, 1001, 3_601_001, { count: 1, atMs: 3_601_001 }],
  ];
  for (const [title, run, createdAtMs, nowMs, next] of RUNS)
    it(title, () => assert.deepEqual(streakAfterFault(run, createdAtMs, nowMs), next));
});

describe("a VM that never joined, of a nodeset that has had its present image for a while", () => {
  for (const [title, vm, failures] of [
    ["counts towards the breaker if it has that image", { createdAtMs: 60_004 }, 1],
    ["does not count if it was made before, from another", { createdAtMs: 60_004, stale: "image" }, 0],
    ["counts if its zone still gave out another", { createdAtMs: 60_006, stale: "image" }, 1],
  ] as const) {
    it(title, () => {
      const made = vmWith(vm);
      const blueprints = { cpu: { settings: "s", image: "new", sinceMs: 60_005 } };
      const fleet = fleetOf({ [NODE]: { wish: BOOT, vms: [made] } }, { blueprints });
      applyWish(fleet, NODE, { ...SUSPENDED, stamp: 60, endedAt: 60 }, situationOf());
      const node = { state: stateOf("DOWN+POWERED_DOWN: ResumeTimeout reached"), life: LIFE };
      recordSlurmFault(fleet, NODE, fleet.get(NODE), node, situationOf());
      assert.deepEqual([eventsOf(fleet, "lost").length, fleet.head.breakers.cpu?.failures ?? 0], [1, failures]);
    });
  }
});
