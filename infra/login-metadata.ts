import { readFileSync } from "node:fs";
import { loginMetadata, objectsMetadata } from "../shared/adapters/compute/launch/boot-metadata.ts";
import { ownFile } from "../shared/adapters/own-files.ts";
import type { Config } from "../shared/core/config/types.ts";
import { loginSettings } from "../shared/core/formats/node-settings.ts";

/**
 * A login node carries boot.sh whole. The short script with which a compute node fetches it powers the VM off if it
 * cannot, as when the grants are new, and nothing would start a login node again.
 */
export function loginNodeMetadata(config: Config): Record<string, string> {
  const [shebang, ...body] = readFileSync(ownFile("scripts/node/boot.sh"), "utf8").split("\n");
  return {
    ...loginMetadata(config),
    ...config.login?.metadata,
    "startup-script": [shebang, "set -- login", ...body].join("\n"),
    "slurmburst-objects": objectsMetadata(config, config.bucket_path ?? ""),
    "slurmburst-settings": loginSettings(config),
  };
}
