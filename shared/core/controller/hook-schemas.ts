/**
 * What a hook reads is described with `zod/v3`, the older API in the same package. The main one is 95 modules, which
 * would take a third of a hook's time. Whatever a hook imports must keep to this one, and to `../versioned.ts`.
 */
import { z } from "zod/v3";
import { hostlistFault } from "../versioned.ts";

export { z };

export const integer = z.number().int().safe();

export const stampSchema = integer.nonnegative();

export const hostlistSchema = z.string().superRefine((text, context) => {
  const message = hostlistFault(text);
  if (message !== undefined) context.addIssue({ code: "custom", message });
});
