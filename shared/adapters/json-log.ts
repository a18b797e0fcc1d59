import type { Log, LogFields } from "../ports/log.ts";

/** One JSON object a line, with the `severity` and `message` fields that Cloud Logging reads. */
export function jsonLog(component: string, writeLine: (line: string) => void, isDebugOn: () => boolean): Log {
  const write = (severity: string, message: string, fields?: LogFields): void =>
    writeLine(JSON.stringify({ time: new Date().toISOString(), severity, component, message, ...fields }));
  return {
    debug: (message, fields) => {
      if (isDebugOn()) write("DEBUG", message, fields);
    },
    info: (message, fields) => write("INFO", message, fields),
    warn: (message, fields) => write("WARNING", message, fields),
    error: (message, fields) => write("ERROR", message, fields),
  };
}
