/** The metadata that makes a VM boot into Slurm. */
import { contentHash } from "../../../core/config/content-hash.ts";
import type { Config, Nodeset } from "../../../core/config/types.ts";
import { BOOT_FAILURES_FOLDER, OBJECTS } from "../../../core/deployment/resources.ts";
import { nodeSettings } from "../../../core/formats/node-settings.ts";
import { parseBucketPath } from "../../storage/bucket-path.ts";

export interface MetadataItem {
  key: string;
  value?: string;
}

/**
 * Fetches scripts/node/boot.sh and runs it. It is the same text for every cluster: what differs is in the other
 * items, and is only ever quoted. It is short because a launch's record carries it.
 */
export const STARTUP_SCRIPT = `#!/bin/bash
get() { curl -qfsS -m 20 --retry 4 --retry-connrefused "$@"; }
own() { get --noproxy '*' -H Metadata-Flavor:Google "http://\${GCE_METADATA_HOST:-169.254.169.254}/computeMetadata/v1/instance/$1"; }
read -r host bucket folder <<<"$(own attributes/slurmburst-objects)"
url=\${SLURMBURST_STORAGE_ENDPOINT:-https://$host} dir=\${SLURMBURST_ROOT:-}/var/lib/slurmburst
[[ $(own service-accounts/default/token) =~ access_token\\":\\ *\\"([^\\"]+) ]]
auth="Authorization: Bearer \${BASH_REMATCH[1]}"
why=$(mkdir -p "$dir" && get -H "$auth" -o "$dir/boot.sh" "$url/storage/v1/b/$bucket/o/\${folder}${encodeURIComponent(OBJECTS.bootScript)}?alt=media" 2>&1) && exec bash "$dir/boot.sh"
why="Could not fetch ${OBJECTS.bootScript} from the bucket: $why"
echo "$why"
get -H "$auth" -H Content-Type:text/plain -d "$why" "$url/upload/storage/v1/b/$bucket/o?uploadType=media&name=\${folder}${encodeURIComponent(BOOT_FAILURES_FOLDER)}$(own name)-$(own id).txt"
poweroff
`;

/**
 * The metadata items for the boot script. There are none without a bucket, which is the case only when a nodeset is
 * described just to learn its hardware.
 */
export function bootMetadata(config: Config, nodeset: Nodeset): MetadataItem[] {
  if (config.bucket_path === undefined) return [];
  return [
    { key: "startup-script", value: STARTUP_SCRIPT },
    { key: "slurmburst-objects", value: objectsMetadata(config, config.bucket_path) },
    { key: "slurmburst-settings", value: nodeSettings(config, nodeset) },
  ];
}

/** Where the boot script finds the cluster's objects. */
export function objectsMetadata(config: Config, bucketPath: string): string {
  const { bucket, prefix } = parseBucketPath(bucketPath);
  return `storage.${config.universe_domain} ${bucket} ${encodeURIComponent(prefix)}`;
}

/**
 * The deployment's controller has its users from OS Login, so its nodes do too. Beside a site's own controller the
 * project's metadata decides, since OS Login would shut out the SSH keys that the site keeps there.
 */
export function loginMetadata({ controller }: Config): Record<string, string> {
  return controller ? { "enable-oslogin": "TRUE" } : {};
}

/** A hash of what a machine is made from, less the script above, so that an upgrade of slurmburst makes none stale. */
export function settingsHash(settings: object): string {
  const text = JSON.stringify(settings, (_key, value: unknown) => (value === STARTUP_SCRIPT ? undefined : value));
  return contentHash([JSON.parse(text)]);
}

export function hasStartupScript(items: MetadataItem[]): boolean {
  return items.some(({ key, value }) => (key === "startup-script" || key === "startup-script-url") && Boolean(value));
}
