/**
 * The note that goes in front of a job's own comment while a budget holds it. Slurm has one hold for each job and does
 * not say who set it, so the note is the only record that a hold is a budget's. It lies with the job, and so outlives
 * the agent and its spool.
 */

export const NOTE_OPENING = "[slurmburst budget: ";
/** Slurm refuses a longer comment. */
export const MAX_COMMENT_BYTES = 1024;

export function noteOf(text: string): string {
  return `${NOTE_OPENING}${text.replaceAll("[", "(").replaceAll("]", ")")}]`;
}

export function splitComment(comment: string): { note?: string; own: string } {
  const length = comment.startsWith(NOTE_OPENING) ? comment.indexOf("]") + 1 : 0;
  if (length === 0) return { own: comment };
  return { note: comment.slice(0, length), own: comment.slice(length).replace(/^ /, "") };
}

/** Undefined if the two do not fit in one comment. */
export function withNote(note: string, own: string): string | undefined {
  const comment = own === "" ? note : `${note} ${own}`;
  return new TextEncoder().encode(comment).length > MAX_COMMENT_BYTES ? undefined : comment;
}
