import { STATUS_NAMES, type StatusName, type TpuStatus } from "../../shared/adapters/tpu/api.ts";

export function statusOf(name: StatusName, message: string): TpuStatus {
  return { code: STATUS_NAMES.indexOf(name), message };
}

/** An immediate error of the API. */
export class TpuRefusal extends Error {
  readonly status: TpuStatus;

  constructor(name: StatusName, message: string) {
    super(message);
    this.status = statusOf(name, message);
  }
}

export function found<T>(resource: T | undefined, path: string): T {
  if (resource === undefined) throw new TpuRefusal("NOT_FOUND", `Resource '${path}' was not found`);
  return resource;
}
