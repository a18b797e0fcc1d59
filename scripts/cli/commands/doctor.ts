import type { Command } from "commander";
import { exitNow } from "../../controller/exit.ts";
import { configLocation } from "../context.ts";
import type { Check } from "../doctor/check.ts";
import { formatTable } from "../plain-table.ts";
import { numberIn } from "./local/numbers.ts";
import { withCode } from "../code-spans.ts";
import { formatJson } from "../printable.ts";

/** Covers a function's cold start and an agent that is restarting. */
const DEFAULT_TIMEOUT_SECONDS = 30;
const MAX_TIMEOUT_SECONDS = 3600;

export function register(program: Command): void {
  program
    .command("doctor")
    .description("check the configuration, the deployment and the controller, and name a cure for each fault")
    .option("--json", "print the checks as JSON")
    .option(
      "--timeout <seconds>",
      "how long to wait for an answer",
      numberIn("a number of seconds", 1, MAX_TIMEOUT_SECONDS),
      DEFAULT_TIMEOUT_SECONDS,
    )
    .action(async (options: { json?: boolean; timeout: number }, command: Command) => {
      const location = configLocation(command);
      const { examine } = await import("../doctor/examine.ts");
      const checks = await examine(location, process.env, options.timeout * 1000);
      const text = options.json ? formatJson(checks) : withCode(formatChecks(checks));
      await new Promise((resolve) => process.stdout.write(`${text}\n`, resolve));
      // Exit at once, since a call that timed out may still be in flight and would keep the process alive.
      exitNow(checks.some(({ status }) => status === "fail") ? 1 : 0);
    });
}

function formatChecks(checks: Check[]): string {
  const rows = checks.flatMap((check) => {
    const [first = "", ...more] = [...check.detail.split("\n"), ...("cure" in check ? [`Cure: ${check.cure}`] : [])];
    return [
      [check.status === "fail" ? "FAIL" : check.status, check.name, first],
      ...more.map((line) => ["", "", line]),
    ];
  });
  const count = (wanted: Check["status"]): number => checks.filter(({ status }) => status === wanted).length;
  const summary = `${count("ok")} ok, ${count("fail")} failed, ${count("warn")} warned, ${count("skip")} skipped.`;
  return `${formatTable(["STATUS", "CHECK", "FOUND"], rows)}\n${summary}`;
}
