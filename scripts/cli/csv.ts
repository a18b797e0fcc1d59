import { printable } from "./printable.ts";

/** What a spreadsheet takes for the start of a formula. A leading apostrophe is marked too, so that the mark can be undone. */
const FORMULA = /^(?:['\t\r\n]|\s*[=+\-@＝＋－＠])/;

/** One record of RFC 4180. Text stays text in a spreadsheet, and cannot command a terminal. */
export function csvLine(cells: (string | number | null | undefined)[]): string {
  return cells.map((cell) => (typeof cell === "string" ? textCell(cell) : numberCell(cell))).join(",");
}

function textCell(text: string): string {
  if (/^(?:\w[\w.-]*)?$/.test(text)) return text;
  const safe = text.replace(/[^\t\r\n]+/g, printable);
  return `"${FORMULA.test(safe) ? "'" : ""}${safe.replaceAll('"', '""')}"`;
}

/** With enough decimals that a million rounded rows still add up to the cent. */
function numberCell(value: number | null | undefined): string {
  if (value === null || value === undefined) return "";
  return Number.isInteger(value) ? String(value) : value.toFixed(8);
}
