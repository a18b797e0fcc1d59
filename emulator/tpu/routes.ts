import type { TpuCall, TpuMethod } from "../../shared/adapters/tpu/api.ts";

interface Route {
  verb: string;
  /** What follows the location. A star stands for a resource's name. */
  tail: string;
  /** As in the discovery document, less `tpu.projects.locations.`. */
  id: string;
  permission: string;
  /** The request's field that is the body. */
  body?: string;
}

/** Queued resources have no permissions of their own. */
export const ROUTES: Record<TpuMethod, Route> = {
  createNode: { verb: "POST", tail: "nodes", id: "nodes.create", permission: "nodes.create", body: "node" },
  listNodes: { verb: "GET", tail: "nodes", id: "nodes.list", permission: "nodes.list" },
  getNode: { verb: "GET", tail: "nodes/*", id: "nodes.get", permission: "nodes.get" },
  updateNode: { verb: "PATCH", tail: "nodes/*", id: "nodes.patch", permission: "nodes.update", body: "node" },
  startNode: { verb: "POST", tail: "nodes/*:start", id: "nodes.start", permission: "nodes.start" },
  stopNode: { verb: "POST", tail: "nodes/*:stop", id: "nodes.stop", permission: "nodes.stop" },
  deleteNode: { verb: "DELETE", tail: "nodes/*", id: "nodes.delete", permission: "nodes.delete" },
  createQueuedResource: {
    verb: "POST",
    tail: "queuedResources",
    id: "queuedResources.create",
    permission: "nodes.create",
    body: "queuedResource",
  },
  listQueuedResources: { verb: "GET", tail: "queuedResources", id: "queuedResources.list", permission: "nodes.list" },
  getQueuedResource: { verb: "GET", tail: "queuedResources/*", id: "queuedResources.get", permission: "nodes.get" },
  deleteQueuedResource: {
    verb: "DELETE",
    tail: "queuedResources/*",
    id: "queuedResources.delete",
    permission: "nodes.delete",
  },
  getAcceleratorType: {
    verb: "GET",
    tail: "acceleratorTypes/*",
    id: "acceleratorTypes.get",
    permission: "acceleratortypes.get",
  },
  getRuntimeVersion: {
    verb: "GET",
    tail: "runtimeVersions/*",
    id: "runtimeVersions.get",
    permission: "runtimeversions.get",
  },
  getOperation: { verb: "GET", tail: "operations/*", id: "operations.get", permission: "operations.get" },
};

/** The path of the resource that a call is about, or of the collection that it lists. */
export function resourceOf({ method, request }: TpuCall): string {
  const { parent, nodeId, queuedResourceId, name, node } = request as Record<string, string | undefined>;
  if (parent === undefined) return name ?? (node as { name?: string } | undefined)?.name ?? "";
  return [parent, ROUTES[method].tail, nodeId ?? queuedResourceId].filter(Boolean).join("/");
}
