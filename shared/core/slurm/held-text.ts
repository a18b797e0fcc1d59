/** The text of a failure after which slurmburst holds the job. It begins with why, and the cause follows. */
import { causeIn } from "./reasons.ts";

const HOLD = /^Job \d+ is held, ([^:]*?)(?: \(.*?\))?: /;

export function heldText(job: number, because: string, cause: string): string {
  return `Job ${job} is held, ${because}: ${cause}`;
}

/** Why the job is held, without the advice in brackets. Undefined if the text tells of no hold. */
export function whyHeldIn(text: string): string | undefined {
  return HOLD.exec(text)?.[1];
}

/** `cause`, after the words about a hold with which `earlier` begins, if it does. */
export function withHoldOf(earlier: string, cause: string): string {
  return `${HOLD.exec(earlier)?.[0] ?? ""}${cause}`;
}

/** As `withHoldOf`, for two Reasons or comments, which begin with their codes. */
export function reasonWithHoldOf(earlier: string, reason: string): string {
  const { text } = causeIn(reason);
  return reason.replace(text, () => withHoldOf(causeIn(earlier).text, text));
}

export function withoutHold(text: string): string {
  return text.replace(HOLD, "");
}
