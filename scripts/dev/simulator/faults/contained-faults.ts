/**
 * Damaged Firestore documents and refused commands, with the checks that such a fault stops nothing else (P9 in
 * docs/reliability.md).
 */
import { OBJECTS, SYNC_PERIOD_SECONDS } from "../../../../shared/core/deployment/resources.ts";
import type { Fields } from "../../../../emulator/firestore/rules.ts";
import type { VirtualCluster } from "../virtual/cluster.ts";
import type { Invariants } from "../checks/invariants.ts";
import type { Fault, Stage } from "../stage.ts";

const HEAD = "fleet/head";
/** In every damaged text, so that the checks can tell it from the product's own. */
const NOISE = "#noise#";
const NEWER_WORD = "from-a-newer-release";
const REFUSAL = "The site's rules refuse this";
const PASS_MS = SYNC_PERIOD_SECONDS * 1000;

interface Refused {
  /** Slurm refuses every change to each job whose id is a multiple of this. With 0 it refuses none. */
  everyNthJob: number;
  nodes: Set<string>;
}
const refusedIn = new WeakMap<VirtualCluster, Refused>();

/** The path and text of each document in a collection. Undefined during an outage. */
function textsOf({ firestore }: VirtualCluster, collection: string): [string, string][] | undefined {
  try {
    return firestore.list(collection).map(({ path, fields: { body } }) => [path, typeof body === "string" ? body : ""]);
  } catch {
    return undefined;
  }
}

/**
 * Writes a document, and shuts down the instances: a warm one would not read a node document again whose revision
 * is unchanged.
 */
function store({ cluster, witness }: Stage, path: string, fields: Fields | null): void {
  cluster.firestore.commit([{ path, fields }]);
  cluster.functions.coolDown();
  if (!path.startsWith("facts/")) witness.recordsLostAtMs.push(witness.nowMs);
}

function damage(collection: string): Fault {
  return (stage) => {
    const [path, text] = stage.chance.oneOf(textsOf(stage.cluster, collection) ?? []) ?? [];
    if (path === undefined || text === undefined || text.includes(NEWER_WORD)) return false;
    const oneRecord = { body: text.replace(/"stamp":\d+/, `"stamp":"${NOISE}"`) };
    const ways: Fields[] = [{ body: text.slice(0, text.length / 2) + NOISE }, { body: NOISE }, { other: NOISE }];
    store(
      stage,
      path,
      stage.chance.oneOf<Fields | null>(collection === "nodes" ? [null, oneRecord, oneRecord, ...ways] : ways) ?? null,
    );
    return true;
  };
}

/**
 * A newer release commits one record that this one cannot read, and is rolled back. A person then deletes the document.
 */
const newerRecord: Fault = (stage) => {
  const { cluster, chance, lasting, aftermath } = stage;
  const [path, text] = chance.oneOf(textsOf(cluster, "nodes") ?? []) ?? [];
  const [, head = ""] = textsOf(cluster, "fleet")?.[0] ?? [];
  const key = `"${path?.slice("nodes/".length)}":"`;
  if (!path || !text?.includes('"want"') || (text + head).includes(NOISE) || !head.includes(key)) return false;
  cluster.firestore.commit([{ path: HEAD, fields: { body: head.replace(key, `${key}+`) } }]);
  store(stage, path, { body: text.replace(/"want":"\w+"/, `"want":"${NEWER_WORD}"`) });
  const cure = (): void => {
    if (!textsOf(cluster, "nodes")?.some((each) => each[0] === path && each[1].includes(NEWER_WORD))) return;
    store(stage, path, null);
    // A commit that was under way writes the document again. The alert then goes on, and the person repeats the delete.
    cluster.timeline.after(10_000, cure);
  };
  lasting(chance.seconds(30, 200), cure);
  aftermath.unshift(() => Promise.resolve(cure()));
  return true;
};

export const CONTAINED_FAULTS: Record<string, Fault> = {
  "head damaged": damage("fleet"),
  "node document damaged": damage("nodes"),
  "facts damaged": damage("facts"),
  "a newer release's record": newerRecord,
  "controls damaged": ({ cluster, chance, lasting }) => {
    cluster.writeObject(OBJECTS.controls, NOISE);
    lasting(chance.seconds(10, 200), () => cluster.setControls({}));
  },
  "published object damaged": ({ cluster, chance }) =>
    cluster.writeObject(chance.oneOf([OBJECTS.facts, OBJECTS.fleet, OBJECTS.report]), NOISE),
  "ledger damaged": ({ cluster, witness }) => {
    void cluster.controller.spool.saveLedger(NOISE);
    witness.noteLedgerLost();
  },
  "pilots' records damaged": ({ cluster: { controller }, witness }) => {
    if (controller.pilotRecords === undefined) return false;
    controller.stopAgent();
    controller.pilotRecords = NOISE;
    controller.startAgent();
    // As with a lost spool, a pool that has left the configuration is then forgotten.
    witness.wasSpoolLost = true;
    return true;
  },
  "a site refuses changes to jobs": ({ cluster, chance }) => {
    const refused = refusedIn.get(cluster);
    if (refused) refused.everyNthJob = chance.between(1, 3);
  },
  "Slurm refuses changes to a node": ({ cluster, chance, lasting }) => {
    const name = chance.oneOf(cluster.vms())?.name;
    const nodes = refusedIn.get(cluster)?.nodes;
    if (name === undefined) return false;
    nodes?.add(name);
    lasting(chance.seconds(30, 200), () => nodes?.delete(name));
    return true;
  },
};

export function wireContainedFaults(stage: Stage, invariants: Invariants): void {
  wireRefusals(stage);
  watchOverwrites(stage, invariants);
  const { cluster, aftermath, reached } = stage;
  aftermath.push(() => {
    if (reached.has("node document damaged")) cluster.functions.coolDown();
    cluster.timeline.after(3 * PASS_MS, () => checkContained(cluster, invariants));
    return Promise.resolve();
  });
}

function wireRefusals({ cluster }: Stage): void {
  const refused: Refused = { everyNthJob: 0, nodes: new Set() };
  refusedIn.set(cluster, refused);
  const { slurm } = cluster;
  slurm.refusalOf = (id) => (id % refused.everyNthJob === 0 ? REFUSAL : undefined);
  const setState = slurm.setState.bind(slurm);
  slurm.setState = async (names, change) => {
    const [barred, free] = [
      names.filter((name) => refused.nodes.has(name)),
      names.filter((name) => !refused.nodes.has(name)),
    ];
    return [...barred, ...(await setState(free, change))];
  };
}

function watchOverwrites({ cluster, witness }: Stage, invariants: Invariants): void {
  let unreadableSinceMs = Infinity;
  cluster.around.observers.push(({ name, args, process }) => {
    if (name === "store.commit")
      checkCommit(args[0] as { path: string; body: string | null; ifVersion?: string | null }[]);
    if (name === "blobs.read" && args[0] === OBJECTS.controls)
      unreadableSinceMs =
        cluster.readObject(OBJECTS.controls) === NOISE ? Math.min(unreadableSinceMs, witness.nowMs) : Infinity;
    const isAct = name === "store.commit" && process.beganAtMs > unreadableSinceMs;
    if (isAct) invariants.fail("P9", `${process.kind} acted while the controls could not be read`);
  });

  function checkCommit(writes: { path: string; body: string | null; ifVersion?: string | null }[]): void {
    const nodes = textsOf(cluster, "nodes");
    const [head] = nodes ? cluster.firestore.get([HEAD]) : [];
    if (!head || !writes.some(({ path, ifVersion }) => path === HEAD && ifVersion === String(head.updateTimeUs)))
      return;
    const headText = JSON.stringify(head.fields);
    const isKept = writes.some(({ path, body }) => path.startsWith("damaged/") && body?.includes(NOISE));
    if (headText.includes(NOISE) && !isKept) invariants.fail("P9", "A damaged head was replaced, and no copy was kept");
    // Rebuilding damaged documents counts as a loss of Firestore, so the checks excuse the same things from this
    // moment.
    if (writes.some(({ body }) => body?.includes('"damaged-records"'))) witness.recordsLostAtMs.push(witness.nowMs);
    for (const [path, text] of nodes ?? []) {
      const write = writes.find((each) => each.path === path);
      const isInUse = headText.includes(`${path.slice("nodes/".length)}\\":`);
      if (write && isInUse && text.includes(NEWER_WORD) && !write.body?.includes(NEWER_WORD))
        invariants.fail("P9", `A newer release's record in ${path} was overwritten`);
    }
  }
}

/**
 * Runs three passes after the faults have stopped. Slurm still refuses changes to some jobs then, and the cluster must
 * recover all the same.
 */
function checkContained(cluster: VirtualCluster, invariants: Invariants): void {
  const head = JSON.stringify(textsOf(cluster, "fleet"));
  const inUse = (textsOf(cluster, "nodes") ?? []).filter(([path]) =>
    head.includes(`${path.slice("nodes/".length)}\\":`),
  );
  for (const [path, text] of [...(textsOf(cluster, "fleet") ?? []), ...inUse])
    if (text === "" || text.includes(NOISE)) invariants.fail("P9", `${path} is still damaged after three passes`);
  const isRefusal = ({ fields }: (typeof cluster.logs)[number]): boolean => fields.error === REFUSAL;
  if (cluster.logs.some((line) => isRefusal(line) && !line.message.startsWith("Slurm refused")))
    invariants.fail("P9", "A refused change to a job held up its message or the agent's other work");
}
