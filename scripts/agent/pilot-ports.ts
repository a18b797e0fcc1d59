import { pilotCapacity } from "../../shared/adapters/condor/capacity.ts";
import { pilotJob } from "../../shared/adapters/condor/pilot-job.ts";
import { connectSchedd } from "../../shared/adapters/condor/schedd/schedd.ts";
import type { Environment } from "../../shared/adapters/connection.ts";
import { documentFile, type KeptText } from "../../shared/adapters/document-file.ts";
import type { Config } from "../../shared/core/config/types.ts";
import type { Log } from "../../shared/ports/log.ts";
import type { PilotPorts } from "../../shared/workflows/agent/ports.ts";
import { textIn } from "./spool-text.ts";

const RECORDS_NAME = "pilots.json";

/** The pilots' state is stored in the spool, because a backup controller shares that. */
export function recordsIn(spoolDir: string): KeptText {
  return textIn(spoolDir, RECORDS_NAME);
}

export function connectPilots(records: KeptText, config: () => Config, env: Environment, log: Log): PilotPorts {
  const store = documentFile(records, log);
  const cluster = config().slurm_cluster_name;
  return {
    store,
    capacity: pilotCapacity({
      cluster,
      config,
      store,
      log,
      program: pilotJob,
      connect: (site) => connectSchedd(site, env),
    }),
  };
}
