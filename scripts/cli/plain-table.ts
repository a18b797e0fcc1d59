/** Aligned columns without borders, as Slurm's own commands print them: fit for `grep`, and quick at 50,000 rows. */
export function formatTable(headings: string[], rows: string[][]): string {
  const widths = headings.map((heading, column) =>
    rows.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), heading.length),
  );
  const format = (row: string[]): string => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join("  ");
  return [headings, ...rows].map((row) => format(row).trimEnd()).join("\n");
}
