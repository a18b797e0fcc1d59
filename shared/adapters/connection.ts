import type { Config } from "../core/config/types.ts";

export type Service = "compute" | "tpu" | "storage" | "pubsub" | "firestore" | "iam";

/** How to reach Google's services. This is all that differs between production and a local cluster. */
export interface Connection {
  /** Left out: the credentials' own project. */
  project?: string;
  universeDomain: string;
  /** API versions from `endpoint_versions`. */
  versions: Config["endpoint_versions"];
  /** Root URLs, such as `http://127.0.0.1:8085`, that replace Google's. */
  endpoints: Partial<Record<Service, string>>;
  /** A ready bearer token. With it no credentials are looked for. */
  accessToken?: string;
  /** A key or workload identity federation file; left out: Application Default Credentials. */
  credentialsPath?: string;
}

export type Environment = Record<string, string | undefined>;

type ConnectionSettings = Pick<Config, "project" | "universe_domain" | "endpoint_versions" | "google_app_cred_path">;

/** Without a configuration, this is the connection that the configuration itself is fetched over. */
export function connectionFrom(env: Environment, config?: ConnectionSettings): Connection {
  return {
    project: config?.project ?? (env.SLURMBURST_PROJECT || undefined),
    universeDomain: config?.universe_domain ?? (env.SLURMBURST_UNIVERSE_DOMAIN || "googleapis.com"),
    versions: config?.endpoint_versions ?? {},
    endpoints: {
      compute: env.SLURMBURST_COMPUTE_ENDPOINT || undefined,
      tpu: env.SLURMBURST_TPU_ENDPOINT || undefined,
      storage: env.SLURMBURST_STORAGE_ENDPOINT || undefined,
      pubsub: env.SLURMBURST_PUBSUB_ENDPOINT || undefined,
      iam: env.SLURMBURST_IAM_ENDPOINT || undefined,
      firestore: env.SLURMBURST_FIRESTORE_ENDPOINT || undefined,
    },
    accessToken: env.SLURMBURST_ACCESS_TOKEN || undefined,
    credentialsPath: config?.google_app_cred_path,
  };
}
