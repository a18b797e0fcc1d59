import { pilotCapacity } from "../../shared/adapters/condor/capacity.ts";
import { pilotJob } from "../../shared/adapters/condor/pilot-job.ts";
import type { Schedd } from "../../shared/adapters/condor/schedd/api.ts";
import { connectSchedd } from "../../shared/adapters/condor/schedd/schedd.ts";
import type { Environment } from "../../shared/adapters/connection.ts";
import { documentFile, type KeptText } from "../../shared/adapters/document-file.ts";
import type { Config } from "../../shared/core/config/types.ts";
import { ProviderError } from "../../shared/core/machines/failure.ts";
import type { Log } from "../../shared/ports/log.ts";
import type { PilotPorts } from "../../shared/workflows/agent/ports.ts";
import { textIn } from "./spool-text.ts";

export const RECORDS_NAME = "pilots.json";

/** The pilots' state is stored in the spool, because a backup controller shares that. */
export function recordsIn(spoolDir: string): KeptText {
  return textIn(spoolDir, RECORDS_NAME);
}

const refuse = (): Promise<never> => {
  const message = "The backup controller is in control, and these pilots go through the primary's schedd.";
  return Promise.reject(new ProviderError({ kind: "transient", code: "SCHEDD_UNREACHABLE", message }));
};
/** A backup's own schedd does not have the primary's pilots. Its answer would read as if they had all ended. */
const PRIMARYS_SCHEDD: Schedd = {
  submit: refuse,
  queue: refuse,
  history: refuse,
  remove: refuse,
  output: refuse,
  clean: refuse,
};

export function connectPilots(
  records: KeptText,
  config: () => Config,
  env: Environment,
  log: Log,
  isBackup = false,
): PilotPorts {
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
      connect: (site) =>
        isBackup && (site.ce === undefined || site.use_local_schedd) ? PRIMARYS_SCHEDD : connectSchedd(site, env),
    }),
  };
}
