import { readFileSync } from "node:fs";

export type ResumeFile = { text: string } | { error: unknown };

/** Apart from the parser, so that the file is read before any library loads: Slurm does not keep it for long. */
export function captureResumeFile(path: string | undefined): ResumeFile | undefined {
  if (!path) return undefined;
  try {
    return { text: readFileSync(path, "utf8") };
  } catch (error) {
    return { error };
  }
}
