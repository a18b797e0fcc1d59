/**
 * A checked configuration. Its keys are declared in schema/, with their meanings. This file adds only what checking
 * changes: the values that it fills in or respells, and the keys that it derives.
 */
import type { Budget } from "./schema/budget-schema.ts";
import type { WrittenCondorNodeset } from "./schema/condor-schema.ts";
import type { WrittenConfig, WrittenNodeset, WrittenTpuNodeset } from "./schema/config-schema.ts";

/** `Written` with the fields of `Changes` in place of its own. */
type Replace<Written, Changes> = Omit<Written, keyof Changes> & Changes;
/** `Written` with a value for each of `Keys`, which a file may leave out. */
type Filled<Written, Keys extends keyof Written> = Replace<Written, Required<Pick<Written, Keys>>>;

/** Extra `slurm.conf` settings, with every value already spelt as Slurm wants it. */
export type SlurmSettings = Record<string, string>;

export type Mount = WrittenConfig["network_storage"][number];
export type Controller = NonNullable<WrittenConfig["controller"]>;
export type Login = NonNullable<WrittenConfig["login"]>;
type CloudParameters = Filled<WrittenConfig["cloud_parameters"], "tree_width" | "topology_plugin">;
type DynamicNodeset = Filled<WrittenConfig["nodeset_dyn"][string], "nodeset_name">;

export interface TpuSettings
  extends Pick<
    Filled<WrittenTpuNodeset, "runtime_version">,
    "zone" | "runtime_version" | "queued" | "enable_public_ip" | "data_disks" | "docker_image"
  > {
  /** Such as `v4-32`: the file's `node_type`, or what follows from its `accelerator_config`. */
  accelerator_type: string;
  /** With the API's name for the generation. Where it is set, a request carries it and not the accelerator type. */
  accelerator_config?: { type: string; topology: string };
  /** From the file's `spot`, `preemptible` and `reserved`. */
  tier: "on-demand" | "spot" | "preemptible" | "reserved";
  /** The file's `preserve_tpu`: the TPU is stopped and kept when its node powers down, instead of being deleted. */
  preserve: boolean;
}

/** The keys of a `nodeset_condor` entry that only pilots have. `extra_submit` is split into lines. */
export type CondorSettings = Replace<
  Omit<Filled<WrittenCondorNodeset, "memory_mb">, "nodeset_name" | "node_conf" | `node_count_${string}`>,
  { extra_submit: string[] }
>;

/** Where pilots are sent, how, and where their files stay. */
export type CondorSite = Pick<
  CondorSettings,
  | "ce"
  | "port"
  | "use_local_schedd"
  | "working_directory"
  | "days_to_keep_logs"
  | "days_to_keep_remote_logs"
  | "x509_proxy"
  | "token_file"
  | "grid_env"
>;

/** An entry of `nodeset`, `nodeset_tpu` or `nodeset_condor`. All three are brought into this one form. */
export type Nodeset = Replace<
  Omit<Filled<WrittenNodeset, "nodeset_name">, "instance_properties_json">,
  {
    node_conf: SlurmSettings;
    /** From the zones, the subnetwork, a regional template or the top-level `region`, if the entry names none. */
    region: string;
    /** Also what the file gives as `instance_properties_json`. It holds no null. */
    instance_properties?: Record<string, unknown>;
    /**
     * How many consecutive nodes one TPU slice backs, from an index that is a multiple of this number. Each such group
     * is made by a create call of its own.
     */
    group_size?: number;
    /** Slurm still has the nodeset in this form, and the newest configuration does not. */
    is_outgoing?: true;
    /** Set on a nodeset from `nodeset_tpu`, whose machines are TPU slices. */
    tpu?: TpuSettings;
    /** Set on a nodeset from `nodeset_condor`, whose machines are pilots. */
    condor?: CondorSettings;
  }
>;

/** The nodesets of a file's `partition_nodeset_tpu` are among `partition_nodeset`. */
export type Partition = Replace<
  Omit<Filled<WrittenConfig["partitions"][string], "partition_name">, "partition_nodeset_tpu">,
  { partition_conf: SlurmSettings }
>;

/** An error that does not keep the file from loading. See `faults.ts`. */
export interface Fault {
  /** The file, the key, the cause and the cure. */
  text: string;
  /** The nodeset that it stops. A fault outside the nodesets stops none. */
  nodeset?: string;
  /** If it stops only one of that nodeset's fallbacks: its index. */
  fallback?: number;
}

/** A checked configuration with its defaults filled in. Nodesets and partitions are keyed by their names. */
export type Config = Replace<
  Omit<Filled<WrittenConfig, "slurm_control_host">, "nodeset_tpu">,
  {
    cloud_parameters: CloudParameters;
    budgets?: Budget[];
    /** The nodesets of VMs, and those of the file's `nodeset_tpu`. */
    nodeset: Record<string, Nodeset>;
    nodeset_dyn: Record<string, DynamicNodeset>;
    /** Kept apart from `nodeset`, so that the functions never try to make or delete pilots. See `sides.ts`. */
    nodeset_condor?: Record<string, Nodeset>;
    /** Only in the pilots' view of the configuration: the nodesets that the functions look after. */
    nodeset_cloud?: Record<string, Nodeset>;
    partitions: Record<string, Partition>;
    /** Absent if there are none. */
    faults?: Fault[];
  }
>;
