/** The line that a long command keeps up to date on a terminal. A pipe or a file gets none of it. */
import { printable } from "./printable.ts";
import { clip } from "./status/plain-text.ts";

const ERASE_LINE = "\r\u001b[K";
const BAR_WIDTH = 20;
/** The elapsed time is shown in seconds. */
const REDRAW_MS = 1000;

let shown: { text: string; sinceMs: number; timer: NodeJS.Timeout } | undefined;
let isDrawn = false;

/** Shows `text` in place of the last one, with a bar if `part` says how much is done. */
export function showProgress(text: string, part?: { done: number; total: number }): void {
  // With stdout in a pipe, its reader may be writing to the same terminal.
  if (!process.stdout.isTTY || !process.stderr.isTTY || process.env.TERM === "dumb") return;
  shown ??= { text, sinceMs: performance.now(), timer: setInterval(draw, REDRAW_MS).unref() };
  const filled = part?.total ? Math.floor((BAR_WIDTH * part.done) / part.total) : undefined;
  shown.text = filled === undefined ? text : `[${"#".repeat(filled).padEnd(BAR_WIDTH, "-")}] ${text}`;
  draw();
}

/** Call this before printing anything else. The line comes back below it. */
export function eraseProgress(): void {
  if (isDrawn) process.stderr.write(ERASE_LINE);
  isDrawn = false;
}

export function endProgress(): void {
  eraseProgress();
  clearInterval(shown?.timer);
  shown = undefined;
}

function draw(): void {
  if (!shown) return;
  const seconds = Math.floor((performance.now() - shown.sinceMs) / 1000);
  const line = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")} ${printable(shown.text)}`;
  // A line that wrapped could not be erased.
  process.stderr.write(ERASE_LINE + clip(line, (process.stderr.columns || 80) - 1));
  isDrawn = true;
}
