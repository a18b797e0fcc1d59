const NOUNS = ["VM", "pilot"];

/** As in "2 VMs and 1 pilot", from the noun of each machine. */
export function countedNouns(nouns: string[]): string {
  const counts = NOUNS.flatMap((noun) => {
    const count = nouns.filter((each) => each === noun).length;
    return count === 0 ? [] : `${count} ${noun}${count === 1 ? "" : "s"}`;
  });
  return counts.join(" and ") || "0 VMs";
}

/** As in "VM or pilot": those that occur. */
export function anyNoun(nouns: string[]): string {
  return NOUNS.filter((noun) => nouns.includes(noun)).join(" or ") || "VM";
}
