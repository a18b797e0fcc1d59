/** Where slurmburst's own files lie. Compiled code has the same tree as a checkout, with `.js` for `.ts`. */
import { extname, resolve } from "node:path";

const MODULE_EXTENSION = extname(import.meta.filename);

export const IS_COMPILED = MODULE_EXTENSION === ".js";

/** The place of a module, script or data file, given by its path in a checkout. */
export function ownFile(path: string): string {
  return resolve(import.meta.dirname, "../..", path.replace(/\.ts$/, MODULE_EXTENSION));
}
