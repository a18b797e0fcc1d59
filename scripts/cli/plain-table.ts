import { printable } from "./printable.ts";

/**
 * Aligned columns without borders, as Slurm's own commands print them: fit for `grep`, and quick at 50,000 rows. A cell
 * may hold anyone's text.
 */
export function formatTable(headings: string[], rows: string[][]): string {
  return alignColumns([headings, ...rows.map((row) => row.map(printable))]);
}

/** For cells that are printable already. */
export function alignColumns(rows: string[][]): string {
  const widths = (rows[0] ?? []).map((_, column) =>
    rows.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0),
  );
  const format = (row: string[]): string => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join("  ");
  return rows.map((row) => format(row).trimEnd()).join("\n");
}
