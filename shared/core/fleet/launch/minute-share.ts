/** Counts requests against a share of one of Compute's rate quotas, which refill when a minute of the clock begins. */
const MINUTE_MS = 60_000;

export interface MinuteShare {
  /** Since 1970. */
  minute: number;
  used: number;
}

/** The stored count, or a new one if its minute is over. A function whose clock is behind does not begin a new one. */
export function shareNow(stored: MinuteShare | undefined, nowMs: number): MinuteShare {
  const minute = Math.floor(nowMs / MINUTE_MS);
  return stored !== undefined && [0, 1].includes(stored.minute - minute) ? stored : { minute, used: 0 };
}
