/** Preloaded into a process, it appends each module that the process loads to the file that MODULE_LIST names. */
import { appendFileSync } from "node:fs";
import { registerHooks } from "node:module";

registerHooks({
  resolve(specifier, context, next) {
    const resolved = next(specifier, context);
    appendFileSync(process.env.MODULE_LIST ?? "", `${resolved.url}\n`);
    return resolved;
  },
});
