import type { LoadedConfig } from "../../../../shared/core/config/reading/parse.ts";
import type { Config } from "../../../../shared/core/config/types.ts";
import type { Controls } from "../../../../shared/core/formats/controls.ts";
import type { ComputeModel } from "../../../../emulator/compute/model.ts";
import type { CondorModel } from "../../../../emulator/condor/model.ts";
import type { FirestoreModel } from "../../../../emulator/firestore/model.ts";
import type { PubSubModel } from "../../../../emulator/pubsub/model.ts";
import type { ClusterSpec, SlurmModel } from "../../../../emulator/slurm/model.ts";
import type { StorageModel } from "../../../../emulator/storage/model.ts";
import type { TpuModel } from "../../../../emulator/tpu/model.ts";
import type { VirtualTimeline } from "../../../../emulator/virtual-timeline.ts";
import type { LogLine, Surroundings } from "./process.ts";

/** What the controller and the functions of a `VirtualCluster` see of it: its names, and the models that they call. */
export interface VirtualWorld {
  readonly project: string;
  readonly bucketPath: string;
  readonly name: string;
  readonly timeline: VirtualTimeline;
  readonly logs: LogLine[];
  readonly around: Surroundings;
  readonly compute: ComputeModel;
  readonly tpu: TpuModel;
  readonly condor: CondorModel;
  readonly firestore: FirestoreModel;
  readonly storage: StorageModel;
  readonly pubsub: PubSubModel;
  readonly slurm: SlurmModel;
  readonly ungranted: string[];
  readonly controller: { applied: LoadedConfig };
  readonly loaded: LoadedConfig;
  readonly controls: Controls;
  note(source: string, message: string): void;
  specOf(config: Config): ClusterSpec;
}
