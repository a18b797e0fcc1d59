/** A Compute method, named as in the discovery document, less the leading `compute.`. */
export type ComputeMethod =
  | "instances.bulkInsert"
  | "regionInstances.bulkInsert"
  | "instances.aggregatedList"
  | "instances.list"
  | "instances.get"
  | "instances.delete"
  | "instances.getSerialPortOutput"
  | "zoneOperations.get"
  | "zoneOperations.wait"
  | "zoneOperations.list"
  | "regionOperations.get"
  | "regionOperations.wait"
  | "regionOperations.list"
  | "instanceTemplates.get"
  | "regionInstanceTemplates.get"
  | "machineTypes.get"
  | "regions.get";

export interface ComputeCall {
  method: ComputeMethod;
  /** Path and query parameters by their REST names: `project`, `zone`, `instance`, `requestId`, `filter`, … */
  params: Record<string, string>;
  body?: unknown;
}

/** An HTTP status and the REST JSON that came with it; for an error, `{error: {code, message, errors}}`. */
export interface ComputeReply {
  status: number;
  body: unknown;
}

/**
 * Compute's REST surface. The adapter is written against this, so that the same adapter runs over Google's client
 * and directly over the emulator's model. A call throws only when no reply came.
 */
export interface ComputeApi {
  call(call: ComputeCall): Promise<ComputeReply>;
  /** Several calls in one round trip. Each counts against the rate limit, and each gets its own reply. */
  batch(calls: ComputeCall[]): Promise<ComputeReply[]>;
}
