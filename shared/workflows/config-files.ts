import { gatherFiles, MAIN_FILE, type StoredConfigFile } from "../core/config/files.ts";
import type { Blobs } from "../ports/blobs.ts";

export type { StoredConfigFile };

/** The files for `parseConfig`. With the previous result as `known`, an unchanged file comes back as the same object. */
export function readConfigFiles(
  blobs: Blobs,
  mainName = MAIN_FILE,
  known: StoredConfigFile[] = [],
): Promise<StoredConfigFile[]> {
  return gatherFiles(blobs, mainName, known);
}
