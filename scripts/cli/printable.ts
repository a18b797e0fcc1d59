/** What moves the cursor, starts an escape sequence, or reorders the text around it. */
const CONTROLS = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

function escaped(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

/** One line that a terminal shows and does not obey. */
export function printable(text: string): string {
  return text.replace(
    CONTROLS,
    (character) => ({ "\n": "\\n", "\t": "\\t", "\r": "\\r" })[character] ?? escaped(character),
  );
}

/** The same for a text that may have several lines. */
export function printableLines(text: string): string {
  return text.split("\n").map(printable).join("\n");
}

/** JSON.stringify leaves some controls as they are. */
export function formatJson(value: unknown): string {
  return JSON.stringify(value).replace(CONTROLS, escaped);
}
