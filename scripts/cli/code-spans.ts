import { styleText } from "node:util";

/** A backtick inside a word, or with a space on its inner side, begins or ends no code. */
const CODE_SPAN = /(?<![\w`])`([^`\s](?:[^`\n]*[^`\s])?)`(?![\w`])/g;

/**
 * Messages mark commands and keys with backticks. This shows them in bold where `stream` is a terminal that can, and
 * else in quotes. Pass null for text that is yet to be wrapped or aligned, since quotes keep its width. This is for prose:
 * tables of users' text, JSON and CSV keep every character.
 */
export function withCode(text: string, stream: NodeJS.WritableStream | null = process.stdout): string {
  return text.replace(CODE_SPAN, (_, code: string) => {
    const bold = stream ? styleText("bold", code, { stream }) : code;
    return bold === code ? `"${code}"` : bold;
  });
}
