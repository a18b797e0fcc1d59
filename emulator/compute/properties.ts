import { invalid } from "./errors.ts";
import { isJsonObject } from "./formats.ts";
import { checkFlexStart } from "./run-limit.ts";

/** Compute's `InstanceProperties`. The fields that the model does not read pass through to the instance. */
export interface Properties {
  machineType?: string;
  labels?: Record<string, string>;
  metadata?: { items?: { key: string; value?: string }[] };
  disks?: {
    boot?: boolean;
    initializeParams?: { labels?: Record<string, string>; [field: string]: unknown };
    [field: string]: unknown;
  }[];
  networkInterfaces?: Record<string, unknown>[];
  guestAccelerators?: { acceleratorType: string; acceleratorCount: number }[];
  scheduling?: {
    provisioningModel?: string;
    preemptible?: boolean;
    automaticRestart?: boolean;
    onHostMaintenance?: string;
    instanceTerminationAction?: string;
    [field: string]: unknown;
  };
  [field: string]: unknown;
}

const MAX_LABELS = 64;
const MAX_METADATA_BYTES = 512 * 1024;
const LABEL_KEY = /^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]{0,62}$/u;
const LABEL_VALUE = /^[\p{Ll}\p{Lo}\p{N}_-]{0,63}$/u;
const FIELD = "resource.instanceProperties";

/** RFC 7396: objects merge, `null` removes, and anything else, arrays too, replaces. */
export function mergePatch(target: unknown, patch: unknown): unknown {
  if (!isJsonObject(patch)) return patch;
  const merged = new Map(Object.entries(isJsonObject(target) ? target : {}));
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) merged.delete(key);
    else merged.set(key, mergePatch(merged.get(key), value));
  }
  return Object.fromEntries(merged);
}

export function isSpot({ scheduling }: Properties): boolean {
  return scheduling?.provisioningModel === "SPOT" || scheduling?.preemptible === true;
}

/** Refuses properties from which Compute would make no VM. */
export function checkProperties(properties: Properties, hasOwnGpus: boolean): void {
  const { labels, disks = [], networkInterfaces = [], metadata, guestAccelerators = [] } = properties;
  checkLabels(`${FIELD}.labels`, labels);
  for (const disk of disks) checkLabels(`${FIELD}.disks.initializeParams.labels`, disk.initializeParams?.labels);
  if (disks[0]?.boot !== true) throw invalid(`${FIELD}.disks`, "", "The first disk must be a boot disk.");
  if (networkInterfaces.length === 0) {
    throw invalid(`${FIELD}.networkInterfaces`, "", "At least one network interface is required.");
  }
  if (networkInterfaces.some(({ networkIP }) => networkIP)) {
    throw invalid(`${FIELD}.networkInterfaces`, "", "Bulk creation does not support static IP addresses.");
  }
  const sizes = (metadata?.items ?? []).map(({ key, value = "" }) => Buffer.byteLength(key) + Buffer.byteLength(value));
  if (sizes.reduce((sum, size) => sum + size, 0) >= MAX_METADATA_BYTES) {
    throw invalid(`${FIELD}.metadata`, "", "Metadata must be under 512 KB in total.");
  }
  checkScheduling(properties, hasOwnGpus || guestAccelerators.length > 0);
}

function checkLabels(field: string, labels: Record<string, string> = {}): void {
  const entries = Object.entries(labels);
  if (entries.length > MAX_LABELS) throw invalid(field, "", `At most ${MAX_LABELS} labels are allowed.`);
  for (const [key, value] of entries) {
    if (LABEL_KEY.test(key) && LABEL_VALUE.test(value)) continue;
    throw invalid(field, `${key}=${value}`, "Labels take up to 63 lowercase letters, digits, underscores and dashes.");
  }
}

function checkScheduling(properties: Properties, hasGpus: boolean): void {
  const { scheduling = {} } = properties;
  const { provisioningModel, onHostMaintenance, instanceTerminationAction } = scheduling;
  const refuse = (why: string): Error => invalid(`${FIELD}.scheduling`, scheduling, why);
  if (provisioningModel === "FLEX_START") checkFlexStart(properties);
  if (provisioningModel === "STANDARD" && scheduling.preemptible) throw refuse("A standard VM is not preemptible.");
  if (isSpot(properties)) {
    if (scheduling.automaticRestart) throw refuse("A Spot VM cannot restart automatically.");
    if (onHostMaintenance === "MIGRATE") throw refuse("A Spot VM cannot migrate live.");
    return;
  }
  if (hasGpus && onHostMaintenance !== "TERMINATE") {
    throw refuse("Instances with guest accelerators do not support live migration.");
  }
  const hasTimeLimit = scheduling.maxRunDuration !== undefined || scheduling.terminationTime !== undefined;
  // Such a VM ends with its reservation.
  const isBound = provisioningModel === "RESERVATION_BOUND";
  if (instanceTerminationAction !== undefined && !hasTimeLimit && !isBound) {
    throw refuse("A termination action needs a Spot VM or a time limit.");
  }
}
