import { compressHostlist } from "./hostlist.ts";

/** Nodes with equal values share one entry under a hostlist, so that size follows activity and not the cluster. */
export function groupNodes<T extends object>(values: Iterable<readonly [string, T]>): (T & { nodes: string })[] {
  const groups = new Map<string, { value: T; names: string[] }>();
  // Most nodes share their value by reference, which spares serialising it for each.
  const keys = new Map<T, string>();
  for (const [name, value] of values) {
    const key = keys.get(value) ?? JSON.stringify(value);
    keys.set(value, key);
    const group = groups.get(key);
    if (group) group.names.push(name);
    else groups.set(key, { value, names: [name] });
  }
  return [...groups.values()].map(({ value, names }) => ({ ...value, nodes: compressHostlist(names) }));
}
