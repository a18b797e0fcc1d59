import { z } from "zod";
import { cost, matching, oneOf, partitionName } from "./values.ts";

/** Short enough for a job's comment to hold it beside the user's own. */
const name = matching(/^[ -~\u00a0-\uffff]{1,100}$/, "a name of up to 100 characters, on one line");

/** With none of `account`, `user` and `partition`, it is for the whole cluster. */
export const budgetSchema = z.strictObject({
  account: name.optional(),
  user: name.optional(),
  partition: partitionName.optional(),
  /** In the money of `hourly_cost`. A checked configuration always has it. */
  limit: cost.optional(),
  period: oneOf("day", "week", "month").default("month"),
});
export type WrittenBudget = z.infer<typeof budgetSchema>;
export type Budget = WrittenBudget & { limit: number };
