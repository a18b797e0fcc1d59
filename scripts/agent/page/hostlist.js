/**
 * The names of a hostlist that slurmburst wrote itself: valid, and with at most one pair of brackets in a term.
 * @type {(hostlist?: string) => string[]}
 */
export function namesOf(hostlist = "") {
  return (hostlist.match(/(?:\[[^\]]*\]|[^,])+/g) ?? []).flatMap((term) => {
    const [, prefix = "", ranges, suffix = ""] = /^(.*?)\[(.*?)\](.*)$/.exec(term) ?? [];
    if (ranges === undefined) return [term];
    return ranges.split(",").flatMap((range) => {
      const [low = "", high = low] = range.split("-");
      return Array.from(
        { length: Number(high) - Number(low) + 1 },
        (_, offset) => prefix + String(BigInt(low) + BigInt(offset)).padStart(low.length, "0") + suffix,
      );
    });
  });
}
