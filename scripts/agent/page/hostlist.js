/** The names of a hostlist that slurmburst wrote itself: valid, and with at most one pair of brackets in a term. */
export function namesOf(hostlist = "") {
  return (hostlist.match(/(?:\[[^\]]*\]|[^,])+/g) ?? []).flatMap((term) => {
    const [, prefix, ranges, suffix] = /^(.*?)\[(.*?)\](.*)$/.exec(term) ?? [];
    if (ranges === undefined) return [term];
    return ranges.split(",").flatMap((range) => {
      const [low, high = low] = range.split("-");
      const digits = (offset) => String(BigInt(low) + BigInt(offset)).padStart(low.length, "0");
      return Array.from({ length: Number(high) - Number(low) + 1 }, (_, offset) => prefix + digits(offset) + suffix);
    });
  });
}
