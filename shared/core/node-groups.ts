import { compressHostlist } from "./hostlist.ts";

/** Nodes with equal values share one entry under a hostlist, so that size follows activity and not the cluster. */
export function groupNodes<T extends object>(values: Iterable<readonly [string, T]>): (T & { nodes: string })[] {
  const groups = new Map<string, { value: T; names: string[] }>();
  // Most nodes share their value by reference, which spares serialising it for each.
  const namesByValue = new Map<T, string[]>();
  for (const [name, value] of values) {
    let names = namesByValue.get(value);
    if (!names) {
      const key = JSON.stringify(value);
      names = groups.get(key)?.names ?? [];
      if (names.length === 0) groups.set(key, { value, names });
      namesByValue.set(value, names);
    }
    names.push(name);
  }
  return [...groups.values()].map(({ value, names }) => ({ ...value, nodes: compressHostlist(names) }));
}
