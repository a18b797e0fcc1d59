import { readFileSync } from "node:fs";
import { IS_COMPILED, ownFile } from "../../shared/adapters/own-files.ts";

/** The folder of package.json. Compiled code lies one level below it. */
export const PACKAGE_ROOT = ownFile(IS_COMPILED ? ".." : ".");
export const COMPILED_FOLDER = "dist";

export interface Manifest {
  name: string;
  version: string;
  type: string;
  engines: Record<string, string>;
  dependencies: Record<string, string>;
  files: string[];
}

export function readManifest(): Manifest {
  return JSON.parse(readFileSync(`${PACKAGE_ROOT}/package.json`, "utf8")) as Manifest;
}

export function jsonFile(value: object): Buffer {
  return Buffer.from(`${JSON.stringify(value, null, 2)}\n`);
}
