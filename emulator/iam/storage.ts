import { StorageError, type StorageModel } from "../storage/model.ts";
import { BAD_CREDENTIALS } from "./model.ts";

export type StorageAction =
  | { verb: "list"; bucket: string }
  | { verb: "get"; bucket: string; name: string }
  | { verb: "insert"; bucket: string; name: string; ifGeneration: number | undefined };

export function authorizeStorage(model: StorageModel, token: string | undefined, action: StorageAction): void {
  const { iam } = model;
  if (!iam) return;
  const holder = iam.holderOf(token);
  if (holder === undefined) throw new StorageError(401, "authError", BAD_CREDENTIALS);
  const isList = action.verb === "list";
  const resource = isList ? action.bucket : `${action.bucket}/${action.name}`;
  const permissions = verbsOf(model, action).map((verb) => `storage.objects.${verb}`);
  const permission = iam.lacking(holder, permissions, resource);
  if (permission === undefined) return;
  const message = `${holder} does not have ${permission} access to the Google Cloud Storage ${isList ? "bucket" : "object"}. Permission '${permission}' denied on resource (or it may not exist).`;
  throw new StorageError(403, "forbidden", message);
}

/** To replace an object is also to delete it. A write that is only for a new object replaces nothing. */
function verbsOf(model: StorageModel, action: StorageAction): string[] {
  if (action.verb !== "insert") return [action.verb];
  const replaces = action.ifGeneration !== 0 && model.has(action.bucket, action.name);
  return replaces ? ["create", "delete"] : ["create"];
}
