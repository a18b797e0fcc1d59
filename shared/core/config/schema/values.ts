/** The kinds of value in a configuration. Each one's message completes the sentence "Write ...". */
import { z } from "zod";

export function matching(pattern: RegExp, expected: string): z.ZodString {
  return z.string(expected).regex(pattern, expected);
}

export function wholeNumber(least: number, most: number): z.ZodNumber {
  const expected = `a whole number from ${least} to ${most}`;
  return z.number(expected).int(expected).min(least, expected).max(most, expected);
}

export function oneOf<const Word extends string>(...words: Word[]): z.ZodEnum<{ [Key in Word]: Key }> {
  return z.enum(words, `one of ${words.join(", ")}`);
}

/**
 * A mapping in which a file may have keys besides these. They are listed as not used and dropped before the schema
 * parses the mapping, so its type has only the keys of `shape`.
 */
export function openMapping<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape> {
  return z.looseObject(shape);
}

export const flag = z.boolean("true or false");
/** A feature that `true` turns on with its defaults, and a mapping with settings. `false` leaves it unset. */
export function onOrMapping<Mapping extends z.ZodObject>(
  mapping: Mapping,
): z.ZodOptional<z.ZodUnion<readonly [z.ZodBoolean, Mapping]>> {
  return z.union([z.boolean("true, false or a mapping of `key: value` lines"), mapping]).optional();
}
export const cost = z.number("a number, such as 0.25").min(0, "a number that is 0 or more");
export const line = matching(/^[ -~\u00a0-\uffff]+$/, "one line of text");
export const word = matching(/^[\w@%+=:,./-]+$/, "one word, without spaces, quotes or #");
/** For a line of cloud.conf. As under slurm-gcp, `""` removes the line, and null asks for the default. */
export const wordOrNothing = matching(/^[\w@%+=:,./-]*$/, "one word, without spaces, quotes or #");
/** Kept as it is written, with its line ends and outer spaces. */
export const verbatim = z.string("text");
/** Without a user or password, since it goes into a VM's metadata. */
export const httpUrl = matching(
  /^https?:\/\/([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(\/[\w.~%+@/-]*)?$/,
  "an http or https URL without a password or a query, such as https://mirror.example.org/node",
);

/** Slurm holds its timeouts in 16 bits, and reserves the two largest values. */
export const slurmSeconds = wholeNumber(0, 65_533);
/** Slurm allows this many names in one range. */
export const MAX_NODES_PER_NODESET = 65_536;
export const nodeCount = wholeNumber(0, MAX_NODES_PER_NODESET);
const YEAR_SECONDS = 365 * 24 * 3600;
export const seconds = wholeNumber(0, YEAR_SECONDS);
export const positiveSeconds = wholeNumber(1, YEAR_SECONDS);

export const clusterName = matching(
  /^[a-z]([a-z0-9-]*[a-z0-9])?$/,
  "lower-case letters, digits and inner hyphens, beginning with a letter",
);
export const nodesetName = matching(/^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/, "lower-case letters, digits and inner hyphens");
export const partitionName = matching(
  /^(?![Dd][Ee][Ff][Aa][Uu][Ll][Tt]$)[A-Za-z0-9][\w.-]*$/,
  "letters, digits, dots, hyphens and underscores, and not DEFAULT, which Slurm reserves",
);
export const region = matching(/^[a-z]+(-[a-z]+)+\d+$/, "a region, such as us-central1");
export const zone = matching(/^[a-z]+(-[a-z]+)+\d+-[a-z][a-z0-9]*$/, "a zone, such as us-central1-a");
export const machineType = matching(/^[a-z][a-z0-9]*(-[a-z0-9]+)+$/, "a machine type, such as n2-standard-4");

export const labels = z.record(
  matching(/^[a-z][a-z0-9_-]{0,62}$/, "up to 63 lower-case letters, digits, - and _, beginning with a letter"),
  matching(/^[a-z0-9_-]{0,63}$/, "up to 63 lower-case letters, digits, - and _"),
);

/** slurm.conf has no way to escape a quote or a line end, and a backslash could join two lines. */
const SLURM_VALUE = "one line without double quotes or backslashes";
const slurmText = matching(/^[ !#-[\]-~\u00a0-\uffff]+$/, SLURM_VALUE);
/** Null and `""` remove a generated setting. */
export const slurmValue = z.union(
  [slurmText, z.number(), z.boolean(), z.array(slurmText).min(1, SLURM_VALUE), z.literal(""), z.null()],
  SLURM_VALUE,
);
export const slurmSettings = z.record(
  matching(/^[A-Za-z][A-Za-z0-9]*$/, "the name of a slurm.conf setting, such as MaxTime"),
  slurmValue,
);
