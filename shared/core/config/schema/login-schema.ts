import { z } from "zod";
import * as value from "./values.ts";
import { shieldedVmSchema, vmSettingsSchema } from "./vm-schema.ts";

/** The VMs that the deployment makes for users to log in to. */
export const loginSchema = z.strictObject({
  count: value.wholeNumber(0, 32).default(1),
  machine_type: value.machineType.default("e2-standard-2"),
  /** Unset: the controller's. In a checked configuration, so is `subnetwork`. */
  zone: value.zone.optional(),
  subnetwork: value.word.optional(),
  image: value.word.optional(),
  disk_size_gb: value.wholeNumber(10, 65_536).optional(),
  labels: value.labels.default({}),
  ...vmSettingsSchema.pick({ metadata: true, tags: true }).shape,
  ...shieldedVmSchema.shape,
});
