import type { Capacity } from "../ports/capacity.ts";

/**
 * The capacity port's answers for a provider that has no placement policies, managed groups or host maintenance, and
 * whose machines have their names from the moment of the create, so that a direct read finds them without an operation.
 */
export const WITHOUT_EXTRAS = {
  runningLaunches: () => Promise.resolve([]),
  cancel: () => Promise.resolve(),
  queues: () => Promise.resolve([]),
  dismantle: () => Promise.resolve(),
  listPlacements: () => Promise.resolve([]),
  removePlacement: () => Promise.resolve({ kind: "absent" }),
  performMaintenance: (requests) =>
    Promise.resolve(requests.map(() => ({ kind: "invalid", code: "NO_HOST", message: "The machine shows no host" }))),
} satisfies Partial<Capacity>;
