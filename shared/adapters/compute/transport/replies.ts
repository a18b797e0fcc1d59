/** The parts of Compute's replies that the adapter relies on. Anything else in a reply is dropped. */
import { z } from "zod";
import { LABELS } from "../../../core/deployment/resources.ts";
import type { Architecture } from "../../../core/machines/machine-types.ts";

const labels = z.record(z.string(), z.string());

/** Ids exceed JavaScript's safe integers, so they stay text. No name can match, as names begin with a letter. */
export const INSTANCE_ID = /^[1-9][0-9]{0,19}$/;

const schedulingSchema = z.object({
  provisioningModel: z.string().optional(),
  preemptible: z.boolean().optional(),
  instanceTerminationAction: z.string().optional(),
  maxRunDuration: z.unknown().optional(),
  terminationTime: z.string().optional(),
});
export type Scheduling = z.infer<typeof schedulingSchema>;

const label = z.string().optional();
const ownLabels = z.object({
  [LABELS.cluster]: label,
  [LABELS.role]: label,
  [LABELS.generation]: label,
  [LABELS.launch]: label,
});

export const instanceSchema = z.object({
  id: z.string().regex(INSTANCE_ID),
  name: z.string(),
  zone: z.string(),
  status: z.string(),
  machineType: z.string(),
  creationTimestamp: z.string().refine((text) => !Number.isNaN(Date.parse(text))),
  labels: ownLabels.catchall(z.string()).optional(),
  scheduling: schedulingSchema.optional(),
  resourcePolicies: z.array(z.string()).optional(),
  disks: z.array(z.object({ type: z.string().optional(), source: z.string().optional() })).optional(),
  networkInterfaces: z.array(z.object({ networkIP: z.string().optional() })).optional(),
  resourceStatus: z.unknown().optional(),
  reservationAffinity: z.unknown().optional(),
});
export type Instance = z.infer<typeof instanceSchema>;

/** Asks for what `instanceSchema` reads. A whole instance carries its boot script, and costs several times as much. */
export const INSTANCE_FIELDS = instanceFields();

/** The `fields=` selector for an instance, with these further parts of `resourceStatus`. */
export function instanceFields(...statusParts: string[]): string {
  const status = ["scheduling(terminationTimestamp)", ...statusParts].join(",");
  return (
    "id,name,zone,status,machineType,creationTimestamp,labels,resourcePolicies,disks(type)," +
    `scheduling(provisioningModel,preemptible),resourceStatus(${status}),networkInterfaces(networkIP)`
  );
}

const warning = z.object({ code: z.string().optional() }).optional();
const nextPageToken = z.string().optional();

export const instancePageSchema = z.object({ items: z.array(instanceSchema).optional(), nextPageToken });

/** Compiled, since each sync pass checks every VM with it. That halves the garbage that outlives a page. */
export const aggregatedPageSchema = z.compile(
  z.object({
    items: z.record(z.string(), z.object({ instances: z.array(instanceSchema).optional(), warning })).optional(),
    unreachables: z.array(z.string()).optional(),
    warning,
    nextPageToken,
  }),
  { strict: true },
);

const quotaInfo = z.object({
  metricName: z.string().optional(),
  limit: z.number().optional(),
  dimensions: z.object({ zone: z.string().optional() }).optional(),
});
const vmCount = z.number().default(0);

export const operationSchema = z.object({
  name: z.string().min(1),
  status: z.enum(["PENDING", "RUNNING", "DONE"]),
  operationType: z.string().optional(),
  clientOperationId: z.string().optional(),
  operationGroupId: z.string().optional(),
  user: z.string().optional(),
  insertTime: z.string().optional(),
  httpErrorStatusCode: z.number().optional(),
  httpErrorMessage: z.string().optional(),
  error: z
    .object({
      errors: z
        .array(
          z.object({
            code: z.string().optional(),
            message: z.string().optional(),
            errorDetails: z.array(z.object({ quotaInfo: quotaInfo.optional() })).optional(),
          }),
        )
        .optional(),
    })
    .optional(),
  instancesBulkInsertOperationMetadata: z
    .object({
      perLocationStatus: z
        .record(
          z.string(),
          z.object({ createdVmCount: vmCount, deletedVmCount: vmCount, failedToCreateVmCount: vmCount }),
        )
        .optional(),
    })
    .optional(),
});
export type Operation = z.infer<typeof operationSchema>;

export const operationPageSchema = z.object({ items: z.array(operationSchema).optional(), nextPageToken });

export const errorSchema = z.object({
  error: z.object({
    message: z.string().optional(),
    errors: z.array(z.object({ reason: z.string().optional(), message: z.string().optional() })).optional(),
    details: z
      .array(z.object({ reason: z.string().optional(), ...quotaInfo.shape }))
      .optional()
      .catch(undefined),
  }),
});

/** Disks and interfaces are sent back to Compute, so they keep the fields that are not named here. */
const diskSchema = z.looseObject({
  type: z.string().optional(),
  initializeParams: z
    .looseObject({ labels: labels.optional(), diskType: z.string().optional(), diskSizeGb: z.string().optional() })
    .optional(),
});
export type Disk = z.infer<typeof diskSchema>;

const accelerator = z.object({ acceleratorType: z.string(), acceleratorCount: z.number() });

export const propertiesSchema = z.looseObject({
  machineType: z.string().min(1),
  labels: labels.optional(),
  metadata: z
    .object({ items: z.array(z.object({ key: z.string(), value: z.string().optional() })).optional() })
    .optional(),
  serviceAccounts: z.array(z.object({ email: z.string(), scopes: z.array(z.string()).optional() })).optional(),
  disks: z.array(diskSchema).optional(),
  networkInterfaces: z.array(z.looseObject({})).optional(),
  guestAccelerators: z.array(accelerator).optional(),
  minCpuPlatform: z.string().optional(),
  scheduling: schedulingSchema.loose().optional(),
  advancedMachineFeatures: z
    .looseObject({ threadsPerCore: z.number().optional(), visibleCoreCount: z.number().optional() })
    .optional(),
});
export type InstanceProperties = z.infer<typeof propertiesSchema>;

export const templateSchema = z.object({ properties: propertiesSchema });

export const ARCHITECTURES: Record<string, Architecture | undefined> = { X86_64: "x86_64", ARM64: "arm64" };

export const machineTypeSchema = z.object({
  architecture: z.string().optional(),
  guestCpus: z.number().positive(),
  memoryMb: z.number().positive(),
  accelerators: z.array(z.object({ guestAcceleratorType: z.string(), guestAcceleratorCount: z.number() })).optional(),
});

export const regionSchema = z.object({ zones: z.array(z.string()).min(1) });

export const consoleSchema = z.object({ contents: z.string().default("") });

/** The name at the end of a link, such as the zone in `https://…/zones/us-central1-a`. */
export function nameIn(link: string): string {
  return link.slice(link.lastIndexOf("/") + 1);
}
