import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { jsonLog } from "../../shared/adapters/json-log.ts";
import type { Log } from "../../shared/ports/log.ts";
import type { Layout } from "./layout.ts";

/** DIR/log/NAME.log, in the form of the product's own logs. */
export function eventLog(layout: Layout, name: string): Log {
  const file = join(layout.log, `${name}.log`);
  appendFileSync(file, "");
  return jsonLog(
    name,
    (line) => appendFileSync(file, `${line}\n`),
    () => false,
  );
}
