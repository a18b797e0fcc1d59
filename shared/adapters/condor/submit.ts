import { rm } from "node:fs/promises";
import { join } from "node:path";
import { type Failure, ProviderError } from "../../core/failure.ts";
import type { Submission } from "./api.ts";
import { submitFailure, submitFileFailure } from "./errors.ts";
import { prepareFolder, removeOwnFiles, SUBMIT_FILE, tagFolder } from "./files.ts";
import type { Link } from "./link.ts";
import { quotePath } from "./quoting.ts";
import { formatReference } from "./reference.ts";
import { describeSchedd, scheddArguments } from "./route.ts";
import { countOf, submitFile } from "./submit-file.ts";
import type { Reply } from "./tools.ts";

const ID_RANGE = /^(\d+)\.(\d+) - \1\.(\d+)$/gm;

export async function submitPilots(
  link: Link,
  submission: Submission,
  warn: (text: string) => void,
): Promise<string[]> {
  const { route, credentials, site } = link;
  const { tag } = submission;
  const folder = tagFolder(link.root, tag);
  quotePath(folder, "The working directory");
  const text = submitFile(submission, { route, credentials, daysToKeepRemoteLogs: site.days_to_keep_remote_logs });
  const isNew = await prepareFolder(folder, submission, text);
  try {
    // A schedd that is hung already fails here, where the outcome is still certain.
    await link.owner();
    const reply = await link.run(
      "condor_submit",
      ["-terse", ...scheddArguments(route, "-remote"), SUBMIT_FILE],
      folder,
    );
    const ids = idsIn(reply.stdout);
    if (!reply.ok || ids.length !== countOf(submission)) throw new ProviderError(await explain(link, reply, folder));
    for (const line of reply.stderr.split("\n")) if (line.startsWith("WARNING")) warn(line);
    await rm(join(folder, SUBMIT_FILE)).catch(() => undefined);
    return ids.map((id) => formatReference({ ce: route.ce, id, tag }));
  } catch (error) {
    if (isNew && error instanceof ProviderError && error.failure.kind !== "unknown") await removeOwnFiles(folder);
    throw error;
  }
}

function idsIn(stdout: string): string[] {
  return [...stdout.matchAll(ID_RANGE)].flatMap(([, cluster, first, last]) =>
    Array.from({ length: Number(last) - Number(first) + 1 }, (_, at) => `${cluster}.${Number(first) + at}`),
  );
}

/** condor_submit has hundreds of complaints about a file. One that it makes without a schedd too was made before the commit. */
async function explain({ run, route }: Link, reply: Reply, folder: string): Promise<Failure> {
  const failure = submitFailure(reply, describeSchedd(route));
  if (failure.kind !== "unknown" || reply.ok || reply.breakdown !== undefined || idsIn(reply.stdout).length > 0)
    return failure;
  const trial = await run("condor_submit", ["-dry-run", "-", SUBMIT_FILE], folder).catch(() => undefined);
  const complaint = trial?.ok === false ? /^ERROR.*/m.exec(trial.stderr)?.[0] : undefined;
  return complaint !== undefined && reply.stderr.includes(complaint) ? submitFileFailure(reply) : failure;
}
