import { IDENTITY_NAMES } from "../../shared/core/identities.ts";
import { Iam } from "../iam/model.ts";
import { eventLog } from "./event-log.ts";
import type { Layout } from "./layout.ts";
import type { LocalConfig } from "./local-config.ts";
import { tokenOf, type Variables } from "./shell-env.ts";

/** Where `variables` give everyone one token, as for Google's emulators, the last holder has it: the operator. */
export function localIam({ project, config, bucketPath }: LocalConfig, layout: Layout, variables: Variables): Iam {
  const log = eventLog(layout, "iam");
  return new Iam(
    { project, cluster: config.slurm_cluster_name, bucketPath },
    [...IDENTITY_NAMES, "operator" as const].map((holder) => [tokenOf(holder, variables), holder]),
    (denial) => log.warn("Refused a call", { ...denial }),
  );
}
