import { messageOf } from "./failure.ts";
import { countHostlist } from "./hostlist.ts";

/** Text that is not in a format this release reads. Sending it again cannot help. */
export class FormatError extends Error {}

/** What both of zod's APIs offer. Neither is imported here, so that a hook loads only the small one. */
export interface Schema<T> {
  safeParse(
    data: unknown,
  ): { success: true; data: T } | { success: false; error: { issues: { path: PropertyKey[]; message: string }[] } };
}

/** A versioned JSON format: what is written carries the version, and what arrives is validated. */
export interface Format<T> {
  encode(value: T): string;
  decode(text: string): T;
}

export function defineFormat<T extends object>(what: string, version: number, schema: Schema<T>): Format<T> {
  return {
    encode: (value) => JSON.stringify({ format: version, ...value }),
    decode: (text) => {
      const data = parseJson(what, text);
      const found = typeof data === "object" && data !== null && "format" in data ? data.format : undefined;
      if (found !== version) {
        throw new FormatError(`The ${what} is in format ${JSON.stringify(found)}; this release reads ${version}.`);
      }
      return validate(what, schema, data);
    },
  };
}

export function parseJson(what: string, text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new FormatError(`The ${what} is not JSON.`);
  }
}

export function validate<T>(what: string, schema: Schema<T>, data: unknown): T {
  const parsed = schema.safeParse(data);
  if (parsed.success) return parsed.data;
  const issue = parsed.error.issues[0];
  throw new FormatError(`The ${what} is wrong at ${issue?.path.join(".") || "its top level"}: ${issue?.message}`);
}

/** For input whose loss the caller can live with. */
export function decodeOr<T>(format: Format<T>, text: string, onMalformed: (error: FormatError) => void): T | undefined {
  try {
    return format.decode(text);
  } catch (error) {
    if (!(error instanceof FormatError)) throw error;
    onMalformed(error);
    return undefined;
  }
}

/** Why a field's text is no hostlist, if so. */
export function hostlistFault(text: string): string | undefined {
  try {
    countHostlist(text);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}
