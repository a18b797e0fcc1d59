import { OBJECTS } from "../../../../shared/core/deployment/resources.ts";
import type { Vm } from "../../../../emulator/compute/vm.ts";
import { callsCompute } from "../checks/compute-calls.ts";
import { MAX_SKEW_SECONDS } from "../checks/grounds.ts";
import { MACHINE_TYPES, ZONES } from "../sites.ts";
import { loseSlurmState } from "../checks/lost-state.ts";
import type { Fault, Odds, Stage } from "../stage.ts";
import { isLive } from "../checks/witness.ts";

/** Raises the odds of something for a while. */
function spell(name: keyof Odds, ...probabilities: [number, ...number[]]): Fault {
  return ({ odds, chance, lasting }) => {
    odds[name] = chance.oneOf(probabilities);
    lasting(chance.seconds(30, 200), () => (odds[name] = 0));
  };
}

function forAWhile(begin: (stage: Stage) => () => void): Fault {
  return (stage) => stage.lasting(stage.chance.seconds(10, 200), begin(stage));
}

function outage(service: (stage: Stage) => { setOutage(isOut: boolean): void }): Fault {
  return forAWhile((stage) => {
    service(stage).setOutage(true);
    return () => service(stage).setOutage(false);
  });
}

function liveVms({ cluster }: Stage): Vm[] {
  return cluster.vms().filter(isLive);
}

function strike(blow: "preempt" | "stop" | "guestTerminate" | "hostError" | "vanish"): Fault {
  return (stage) => {
    const vm = stage.chance.oneOf(liveVms(stage));
    return vm !== undefined && stage.cluster.compute.faults[blow](vm.id);
  };
}

export const MESSAGE_FAULTS: Record<string, Fault> = {
  "messages lost": spell("lose", 0.2, 0.5, 1),
  "messages repeated": spell("repeat", 0.3, 1),
  "messages delayed and reordered": spell("delay", 0.3, 0.8),
  "all past messages replayed": ({ cluster }) => cluster.pubsub.replay() > 0,
  "Pub/Sub outage": outage(({ cluster }) => cluster.pubsub),
};

export const PROCESS_FAULTS: Record<string, Fault> = {
  "crashes before a call": spell("crashBefore", 0.01, 0.05),
  "crashes after a call": spell("crashAfter", 0.01, 0.05),
  "calls fail": spell("fail", 0.03, 0.15),
  "replies lost": spell("loseReply", 0.03, 0.15),
  "calls stall": spell("stall", 0.03, 0.15),
  "overlapping sync passes": ({ cluster }) => {
    for (let count = 0; count < 3; count++) void cluster.sync();
  },
  "Firestore outage": outage(({ cluster }) => cluster.firestore),
  "Storage outage": outage(({ cluster }) => cluster.storage),
  "Firestore emptied": ({ cluster, witness }) => {
    cluster.firestore.forget();
    witness.recordsLostAtMs.push(witness.nowMs);
  },
  "Firestore emptied during a create": ({ cluster, witness, lasting }) => {
    // Firestore is emptied after a create is stored and before its call reaches Compute, so the rebuilt state has no
    // trace of it.
    const { around, timeline } = cluster;
    const usual = around.mishapFor;
    let isArmed = true;
    lasting(200_000, () => (isArmed = false));
    around.mishapFor = (call) => {
      if (!isArmed || !callsCompute(call, /bulkInsert$/)) return usual(call);
      isArmed = false;
      cluster.firestore.forget();
      witness.recordsLostAtMs.push(witness.nowMs);
      cluster.note("fault", "Firestore is emptied now");
      timeline.after(0, () => cluster.pubsub.replay());
      return "stall";
    };
  },
  "functions' clock stepped": forAWhile(({ skewsMs, chance, witness }) => {
    witness.wasClockStepped = true;
    skewsMs.functions = chance.seconds(-MAX_SKEW_SECONDS, MAX_SKEW_SECONDS);
    return () => (skewsMs.functions = 0);
  }),
};

export const CLOUD_FAULTS: Record<string, Fault> = {
  throttling: forAWhile(({ cluster, chance }) =>
    cluster.compute.faults.throttle({
      method: chance.oneOf([undefined, "instances.bulkInsert", "instances.get", "instances.delete"]),
    }),
  ),
  "Compute outage": forAWhile(({ cluster, chance }) =>
    cluster.compute.faults.outage({
      method: chance.oneOf([undefined, "instances.bulkInsert", "instances.aggregatedList"]),
    }),
  ),
  "stale listings": forAWhile(({ cluster, chance }) => cluster.compute.faults.staleListings(chance.seconds(20, 180))),
  "VMs missing from listings": forAWhile(({ cluster, chance }) => {
    const cures = cluster.slurm
      .nodes()
      .flatMap(({ name }) => (chance.is(0.6) ? cluster.compute.faults.hide(name) : []));
    return () => cures.forEach((cure) => cure());
  }),
  "unreachable zone": forAWhile(({ cluster, chance }) => cluster.compute.faults.unreachableZone(chance.oneOf(ZONES))),
  preemption: strike("preempt"),
  "preemption wave": (stage) => liveVms(stage).filter((vm) => stage.cluster.compute.faults.preempt(vm.id)).length > 0,
  "VM stopped": strike("stop"),
  "VM powered itself off": strike("guestTerminate"),
  "host error": strike("hostError"),
  "VM deleted from outside": strike("vanish"),
  "VMs never join": spell("noBoot", 0.3, 1),
  "VMs have too little memory": spell("lowMemory", 0.3, 1),
  stockout: forAWhile(({ cluster, chance }) =>
    cluster.compute.faults.stockout({
      zone: chance.oneOf([undefined, ZONES[0], ZONES[0]]),
      machineType: chance.oneOf([undefined, MACHINE_TYPES[0]]),
      spot: chance.oneOf([undefined, true]),
      remaining: chance.oneOf([0, 0, 1, 3]),
      isLate: chance.is(0.3),
    }),
  ),
  quota: forAWhile(({ cluster, chance }) => cluster.compute.faults.quota(chance.oneOf([2, 6, 10]))),
  "permission denied": forAWhile(({ cluster }) => cluster.compute.faults.deny({ method: "instances.bulkInsert" })),
};

export const CONTROLLER_FAULTS: Record<string, Fault> = {
  "hooks start slowly": spell("slowHook", 0.5),
  "hooks never run": spell("lostHook", 0.3, 1),
  "agent stopped": forAWhile(({ cluster }) => {
    cluster.controller.stopAgent();
    return () => cluster.controller.startAgent();
  }),
  "slurmctld stopped": forAWhile(({ cluster }) => {
    cluster.slurm.stopController();
    return () => cluster.slurm.startController();
  }),
  "slurmctld lost its state": loseSlurmState,
  "stamp counter lost": ({ cluster, witness }) => {
    cluster.controller.loseSpool();
    witness.noteSpoolLost();
  },
  "report deleted": ({ cluster }) => cluster.removeObject(OBJECTS.report),
  "controller's clock stepped": forAWhile(({ skewsMs, chance }) => {
    skewsMs.controller = chance.seconds(-86_400, 86_400);
    return () => (skewsMs.controller = 0);
  }),
};
