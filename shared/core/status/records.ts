import { InputError } from "../machines/failure.ts";
import { UnreadableRecord } from "./values.ts";

export type Report = (line: number, text: string) => void;

export interface TextRecord {
  line: number;
  /** The record as `scontrol --oneliner` prints it. Any newline that remains is part of a value. */
  text: string;
}

export interface RecordKind {
  /** Such as `NodeName=`. */
  key: string;
  /** Whether `line` goes on with the free text in which `record` ends. */
  continues(record: string, line: string): boolean;
  /** Whether `line` is indented as Slurm indents the further lines of a value in `record`. */
  isWrapped?(record: string, line: string): boolean;
}

/** What the multi-line form puts where the one-line form has a space. */
const INDENT = /^(?: {1,3}|\t)/;
/**
 * Lines to skip in pasted text: a shell's prompt with or without a command, a code fence, and what scontrol says of an
 * empty list. U+276F is the arrow that some prompts end in.
 */
const NOT_DATA = /^(?:[^=]*[$#%>\u276f](?:\s|$)|No \w+ in the system|```)/;

export function linesOf(text: string): string[] {
  return text
    .replace(/^\uFEFF+/, "")
    .split(text.includes("\n") ? /\r*\n/ : "\r")
    .map(asPrinted);
}

/**
 * Removes a terminal's colours and a web page's no-break spaces. Only a line that begins with them is changed, since a
 * job's name may hold the same characters.
 */
function asPrinted(line: string): string {
  const plain = line.startsWith("\u001b") ? line.replace(/\p{Cc}\[[\d;]*[mK]/gu, "") : line;
  return /^\S*\u00a0/.test(plain) ? plain.replaceAll("\u00a0", " ") : plain;
}

/** Cuts scontrol's output, in either form, into records. */
export function splitRecords(text: string, kind: RecordKind, report: Report): TextRecord[] {
  const lines = linesOf(text);
  // Pasted text is often indented as a whole.
  const first = lines.find((line) => line.trimStart().startsWith(kind.key));
  const margin = first?.slice(0, first.indexOf(kind.key)) ?? "";
  const records: TextRecord[] = [];
  let open: TextRecord | undefined;
  for (const [index, whole] of lines.entries()) {
    const line = whole.startsWith(margin) ? whole.slice(margin.length) : whole;
    if (line.trim() === "") continue;
    // Slurm never indents the start of a record, but people do, by any amount.
    const start = line.trimStart().startsWith(kind.key) ? line.trimStart() : undefined;
    const isWrapped = kind.isWrapped?.(open?.text ?? "", line);
    const isField = INDENT.test(line) && (start === undefined || isWrapped);
    // Spaces at the end of a line would be taken for the indent of the value's next line.
    if (open && isField) open.text = (isWrapped ? open.text.trimEnd() : open.text) + line.replace(INDENT, " ");
    else if (open && kind.continues(open.text, start ?? line)) open.text += `\n${line}`;
    else if (start !== undefined) {
      open = { line: index + 1, text: start };
      records.push(open);
    } else if (
      !NOT_DATA.test(line) &&
      (open || first === undefined || kind.key.startsWith(line) || / \w+=\S* \w+=/.test(line))
    ) {
      report(index + 1, `The line is left out: it does not begin with ${kind.key}.`);
      // The indented lines of a record with a damaged start must not become the fields of the one before.
      open = { line: index + 1, text: "" };
      if (first === undefined) break;
    }
  }
  return records;
}

/** Whether the text holds nothing but blank lines and prompts. For an empty list, scontrol prints a sentence. */
export function isBlank(text: string): boolean {
  return (
    linesOf(text).every((line) => line.trim() === "" || NOT_DATA.test(line.trim())) &&
    !/No \w+ in the system/.test(text)
  );
}

/** A record that cannot be read affects only itself. */
export function readEach<T>(records: TextRecord[], report: Report, read: (record: TextRecord) => T): Located<T>[] {
  const rows: Located<T>[] = [];
  for (const record of records) {
    try {
      rows.push({ line: record.line, value: read(record) });
    } catch (error) {
      if (!(error instanceof UnreadableRecord || error instanceof InputError)) throw error;
      report(record.line, `The entry is left out: ${error.message.replace(/\.$/, "")}.`);
    }
  }
  return rows;
}

export interface Located<T> {
  line: number;
  value: T;
}

/**
 * Drops rows with a repeated name, since Slurm lists nothing twice. The first stays, unless only the first may be free
 * text from another record.
 */
export function withoutRepeats<T>(
  rows: Located<T>[],
  report: Report,
  nameOf: (value: T) => string,
  mayBeText: (line: number) => boolean = () => false,
): T[] {
  const byName = new Map<string, Located<T>>();
  for (const row of rows) {
    const name = nameOf(row.value);
    const earlier = byName.get(name);
    const [kept, dropped] =
      !earlier || (mayBeText(earlier.line) && !mayBeText(row.line)) ? [row, earlier] : [earlier, row];
    byName.set(name, kept);
    if (!dropped) continue;
    report(
      dropped.line,
      `${name} is also on line ${kept.line}, which is used. Which is the true entry cannot be told.`,
    );
  }
  return [...byName.values()].map(({ value }) => value);
}
