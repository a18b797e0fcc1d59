import { z } from "zod";
import { FUNCTIONS, MAX_INSTANCES } from "../shared/core/deployment/resources.ts";
import { InputError } from "../shared/core/machines/failure.ts";

function listOf(pattern: RegExp, example: string): z.ZodDefault<z.ZodArray<z.ZodString>> {
  const expected = `a list of values such as ${example}`;
  return z.array(z.string(expected).regex(pattern, expected), expected).default([]);
}

const functionNames = FUNCTIONS.map(({ name }) => name);
const count = `a whole number from 0 to ${MAX_INSTANCES}`;
const wait = "a whole number from 0 to 3600";

/** What concerns the deployment alone, and so is not in the cluster's configuration. */
const optionsSchema = z.object({
  existingBucket: z.boolean("true or false").default(false),
  warmInstances: z
    .partialRecord(
      z.enum(functionNames),
      z.int(count).min(0, count).max(MAX_INSTANCES, count),
      `a count for any of ${functionNames.join(", ")}`,
    )
    .default({}),
  // Google says that an IAM grant usually takes effect within two minutes.
  grantWaitSeconds: z.int(wait).min(0, wait).max(3600, wait).default(120),
  notificationChannels: listOf(/^projects\/[^/]+\/notificationChannels\/\d+$/, "projects/P/notificationChannels/123"),
  controllerMembers: listOf(/^(serviceAccount|principal|principalSet):\S+$/, "serviceAccount:EMAIL or principal://…"),
  templateAccounts: listOf(/^[^@\s:]+@[^@\s]+$/, "nodes@P.iam.gserviceaccount.com"),
});

export type WrittenOptions = z.input<typeof optionsSchema>;
export type Options = z.output<typeof optionsSchema>;

export function checkOptions(written: WrittenOptions): Options {
  const { data, error } = optionsSchema.safeParse(written);
  if (data) return data;
  const lines = error.issues.map(
    ({ path, message }) => `The setting ${path.join(".")} is not valid. Write ${message}.`,
  );
  throw new InputError(lines.join("\n"));
}
