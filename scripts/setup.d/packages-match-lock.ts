/** Exits with 0 if node_modules holds what the lock file asks for. File times would not do: git resets them. */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

type Packages = Record<string, { version?: string; optional?: boolean }>;

const root = process.argv[2] ?? ".";

function packagesIn(lockFile: string): Packages {
  try {
    return (JSON.parse(readFileSync(join(root, lockFile), "utf8")) as { packages: Packages }).packages;
  } catch {
    return {};
  }
}

const installed = packagesIn("node_modules/.package-lock.json");
const wanted = Object.entries(packagesIn("package-lock.json")).filter(([path]) => path !== "");
const isMet = ([path, { version, optional }]: (typeof wanted)[number]): boolean =>
  path in installed ? installed[path]?.version === version && existsSync(join(root, path)) : optional === true;

process.exitCode = wanted.length > 0 && wanted.every(isMet) ? 0 : 1;
