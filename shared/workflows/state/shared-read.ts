import pLimit from "p-limit";

/**
 * Lets the requests of an instance share reads, so that a burst of them does not fetch and hold as many copies of a large
 * cluster's state. A caller never joins a read that has begun, as that could miss what was written before its call.
 */
export function sharedRead<T>(read: () => Promise<T>): () => Promise<T> {
  const inTurn = pLimit(1);
  let next: Promise<T> | undefined;
  return () =>
    (next ??= inTurn(() => {
      next = undefined;
      return read();
    }));
}
