import { readFileSync } from "node:fs";
import { ownFile } from "../../shared/adapters/own-files.ts";
import { settingsOf } from "../../shared/core/config/controller.ts";
import type { Controller } from "../../shared/core/config/types.ts";
import { shellWord } from "../../shared/core/shell-word.ts";
import { keySecretOf, passwordSecretOf, type Secret } from "../keys.ts";
import type { Site } from "../site.ts";

/** Google's images link an attached disk as /dev/disk/by-id/google-NAME. */
export const STATE_DEVICE_NAME = "slurmburst-state";

const read = (name: string): string => readFileSync(ownFile(`infra/controller/${name}.sh`), "utf8");

/** The text of startup.sh, with this site's settings and the script's other parts at its top. */
export function startupScript(site: Site, controller: Controller): string {
  const { config, bucket, prefix, tarball } = site;
  const auth = config.enable_slurm_auth ? "slurm" : "munge";
  const secret = keySecretOf(site, auth);
  if (tarball === undefined || secret === undefined)
    throw new Error("A controller needs a tarball and a key's secret.");
  const domain = config.universe_domain;
  const urlOf = ({ path, version }: Secret): string =>
    `https://secretmanager.${domain}/v1/${path}/versions/${version}:access`;
  const accounting = settingsOf(controller.accounting);
  const password = passwordSecretOf(site);
  const settings = {
    CLUSTER: site.cluster,
    PROJECT: site.project,
    UNIVERSE_DOMAIN: domain,
    CONFIG_LOCATION: site.configLocation,
    TARBALL_URL: `https://storage.${domain}/storage/v1/b/${bucket}/o/${encodeURIComponent(prefix + tarball.name)}?alt=media`,
    AUTH: auth,
    KEY_URL: urlOf(secret),
    CONTROL_HOST: `${config.slurm_control_host}(${config.slurm_control_addr})`,
    CONTROL_PORT: config.slurm_control_host_port,
    LOG_DIR: config.slurm_log_dir,
    NODE_RANGES: Object.values(controller.subnets).join(" "),
    NODE_MIRROR: controller.node_mirror?.replace(/\/+$/, "") ?? "",
    NPM_REGISTRY: controller.npm_registry ?? "",
    CONTROL_ADDR: config.slurm_control_addr ?? "",
    ACCOUNTING: accounting ? "on" : "",
    ACCOUNTING_ENFORCE: accounting?.enforce ? "on" : "",
    DB_HOST: accounting?.database?.host ?? "",
    DB_PORT: String(accounting?.database?.port ?? ""),
    DB_NAME: accounting?.database?.name ?? "",
    DB_USER: accounting?.database?.user ?? "",
    DB_PASSWORD_URL: password ? urlOf(password) : "",
    STATE_DEVICE: controller.state_disk ? `/dev/disk/by-id/google-${STATE_DEVICE_NAME}` : "",
  };
  const lines = Object.entries(settings).map(([name, value]) => `${name}=${shellWord(value)}`);
  const [shebang, ...body] = read("startup").split("\n");
  return [shebang, ...lines, read("accounting"), read("state-disk"), ...body].join("\n");
}
