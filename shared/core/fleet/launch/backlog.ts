/**
 * The backlog: nodes with no job that wait for nothing but room at the provider. A burst can have 50,000, which are
 * launched oldest first over several waves. A decision looks only at the front, so its cost does not grow with the rest.
 */
import type { Config } from "../../config/types.ts";
import { findNode } from "../../slurm/names.ts";
import type { FleetDraft } from "../records/draft.ts";
import type { NodeRecord } from "../records/schema.ts";
import { isEmpty, isLacking } from "../records/vm-state.ts";

/** Compute's limit on VMs under creation. No plan can launch more of the backlog than this. */
export const MAX_NODES_IN_CREATION = 8000;

function isInBacklog(record: NodeRecord): boolean {
  const { wish, attempt } = record;
  const isPlain = wish.jobs?.[0] === undefined && attempt?.notBeforeMs === undefined && attempt?.check !== "forced";
  return isPlain && isEmpty(record) && isLacking(record);
}

export function isLackingOutsideBacklog(record: NodeRecord): boolean {
  return isLacking(record) && !isInBacklog(record);
}

/**
 * Walks the backlog, oldest first, until `count` nodes that could be launched have been passed. A node whose record the
 * caller changes meanwhile does not count, nor one of a TPU slice, which may have to wait for the slice's others.
 */
export function* frontOfBacklog(fleet: FleetDraft, config: Config, count: number): Generator<[string, NodeRecord]> {
  const backlog = fleet.records(isInBacklog).sort((a, b) => sinceOf(a[1]) - sinceOf(b[1]));
  let left = count;
  for (const entry of backlog) {
    if (left === 0) return;
    yield entry;
    const [name, record] = entry;
    const nodeset = findNode(config, name)?.nodeset;
    if (nodeset && (nodeset.group_size ?? 1) === 1 && fleet.get(name) === record) left--;
  }
}

function sinceOf({ attempt }: NodeRecord): number {
  return attempt?.sinceMs ?? Number.MAX_SAFE_INTEGER;
}
