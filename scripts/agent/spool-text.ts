import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { KeptText } from "../../shared/adapters/document-file.ts";
import { replaceFile, unlessMissing } from "../../shared/adapters/spool/durable-files.ts";

/** Owner only, since such a file can hold the pilots' environment. */
const MODE = 0o600;

/** A file in the spool's folder that only the agent uses. */
export function textIn(spoolDir: string, name: string): KeptText {
  const path = join(spoolDir, name);
  return {
    load: () => unlessMissing(readFile(path, "utf8")),
    save: (text) => replaceFile(path, text, { mode: MODE }),
  };
}
