import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { baseEnvironment } from "../../../emulator/local/children.ts";
import type { Variables } from "../../../emulator/local/shell-env.ts";

/**
 * Loaded ahead of the command, so the figures cover the whole process. The peak is read from /proc, since `maxRSS`
 * starts from that of the parent.
 */
const EXIT_PROBE = `data:text/javascript,import { readFileSync } from "node:fs";
  process.on("exit", () => console.error(JSON.stringify({ seconds: process.uptime(), ...process.resourceUsage(),
    maxRSS: parseInt(readFileSync("/proc/self/status", "utf8").split("VmHWM:")[1]) })))`;

export type Ending = NodeJS.ResourceUsage & { seconds: number };

/** Runs a program of Node's to its end, and measures it. */
export async function runCommand(
  args: string[],
  variables: Variables = {},
): Promise<{ stdout: string; ending: Ending }> {
  const options = { env: { ...baseEnvironment(), ...variables }, maxBuffer: Infinity };
  const { stdout, stderr } = await promisify(execFile)(process.execPath, ["--import", EXIT_PROBE, ...args], options);
  return { stdout, ending: JSON.parse(stderr.trim().split("\n").at(-1) ?? "") as Ending };
}
