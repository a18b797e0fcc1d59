/** Numbers and times as the page writes them. Every time is in the reader's zone, which the header names. */

/** @type {(number: number) => string} */
export function count(number) {
  return number.toLocaleString("en-US");
}

/**
 * With no sign, since the configuration's prices are in any one currency.
 * @type {(amount: number) => string}
 */
export function price(amount) {
  return amount.toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
}

/** @type {(ms: number) => string} */
export function duration(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

/**
 * With the date unless it is today's.
 * @type {(atMs: number, timeStyle?: "short" | "medium") => string}
 */
export function clockTime(atMs, timeStyle = "medium") {
  const [at, today] = [new Date(atMs), new Date()];
  const time = at.toLocaleTimeString("en-GB", { timeStyle });
  if (at.toDateString() === today.toDateString()) return time;
  const year = at.getFullYear() === today.getFullYear() ? undefined : "numeric";
  return `${at.toLocaleDateString("en-GB", { day: "numeric", month: "short", year })} ${time}`;
}

export function zoneName() {
  const parts = new Intl.DateTimeFormat("en-GB", { timeZoneName: "short" }).formatToParts();
  return parts.find(({ type }) => type === "timeZoneName")?.value;
}

/** Such as 2026-03-03T14:30:00Z, 2026-03-03T06:30:00.000-08:00, 2026-03-03 14:30 UTC and 2026-03-03 UTC. */
const WRITTEN_TIME = /\b(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?(?:\.\d+)?)?(?:Z| UTC|([+-]\d\d:\d\d))\b/g;

/**
 * Rewrites the times in a message.
 * @type {(text: string) => string}
 */
export function inZone(text) {
  return text.replace(WRITTEN_TIME, (written, day, minute = "00:00", second = "", offset = "Z") => {
    const atMs = Date.parse(`${day}T${minute}${second}${offset}`);
    return Number.isNaN(atMs) ? written : clockTime(atMs, second ? "medium" : "short");
  });
}
