/** Copies the stack's controller's own `slurmburst` into the folder that its login nodes mount. boot.sh runs it there. */
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { Config } from "../../shared/core/config/types.ts";
import { messageOf } from "../../shared/core/machines/failure.ts";
import type { Log } from "../../shared/ports/log.ts";

/** `prefix` is where infra/controller/startup.sh installs Node and the package. */
const PLACES = { prefix: "/opt/slurmburst", apps: "/opt/apps", node: process.execPath };
/** A copy is some hundred megabytes, and what stops one needs a person. */
const RETRY_MS = 600_000;

/**
 * It takes only Node and the package, with root's ownership. `installed-from` names the release, and is read first,
 * since an upgrade writes it last. The lock keeps off a copy that outlived the last agent.
 */
const COPY = `
prefix=$1 copy=$2/.slurmburst draft=$2/.slurmburst-draft
exec 9<"$prefix/installed-from"
flock 9
if [ -z "$(find "$2/" -maxdepth 0 -user "$(id -u)" ! -perm /022)" ]; then
  echo "Others than root may write to $2, and could swap the command." >&2
  exit 1
fi
if cmp -s "$prefix/installed-from" "$copy/installed-from"; then exit; fi
trap 'rm -rf "$draft"' EXIT
rm -rf "$draft"
umask 022
mkdir "$draft"
(cd "$prefix" && cp -RP --parents installed-from node/bin node/lib bin lib "$draft")
sync --file-system "$draft"
if [ -e "$copy" ]; then mv "$copy" "$draft/old"; fi
mv -T "$draft" "$copy"
rm -rf "$copy/old"`;

/** A routine's step. One copy is enough for a process, since an upgrade restarts the agent. */
export function shareCommandStep(inForce: () => Config, log: Log, places = PLACES): () => Promise<number> {
  const { prefix, apps, node } = places;
  let isShared = false;
  return async () => {
    const { login, controller, tuning } = inForce();
    if (!isShared && login && controller && node.startsWith(`${prefix}/`)) {
      try {
        await promisify(execFile)("sh", ["-ec", COPY, "sh", prefix, apps]);
      } catch (error) {
        const cause = (error as { stderr?: string }).stderr?.trim() || messageOf(error);
        log.warn("Cannot share the command with the login nodes", { error: cause });
        return RETRY_MS;
      }
      isShared = true;
      log.info("The login nodes have this release's command");
    }
    return tuning.report_seconds * 1000;
  };
}
