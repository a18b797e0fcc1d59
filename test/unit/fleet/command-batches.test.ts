import assert from "node:assert/strict";
import { asWaiting, nextBatch } from "../../../shared/core/controller/command-batches.ts";

/** From such as `fail n-1`, or `drain n-1 2` with a limit. */
function waitingOf(text, index) {
  const [kind, nodes, limit] = text.split(" ");
  const target = { address: { addresses: [{ node: nodes }] }, reserve: { node: nodes } }[kind] ?? { nodes };
  const command = { kind, ...target, limit: limit && Number(limit) };
  return { ...asWaiting(command), index };
}

describe("the next batch of commands", () => {
  /** The waiting commands, and the places of those that the two lanes take. */
  const CASES: [string, string[], number[], number[]][] = [
    ["has all of the oldest command's kind", ["fail n-1", "explain n-2", "fail n-3"], [0, 2], []],
    ["has addresses apart", ["fail n-1", "address n-2", "fail n-3", "address n-4"], [0, 2], [1, 3]],
    ["has one command for a node", ["fail n-[1-2]", "fail n-2", "fail n-3"], [0, 2], []],
    ["keeps a node's order across kinds", ["undrain n-1", "drain n-2", "undrain n-2"], [0], []],
    ["keeps an address behind its node's reservation", ["reserve n-1", "address n-1", "address n-2"], [0], [2]],
    ["keeps a failure behind its node's address", ["address n-1", "fail n-1", "fail n-2"], [2], [0]],
    ["keeps the order through a command that waits", ["address n-1", "fail n-[1-2]", "address n-2"], [], [0]],
    ["joins cool-downs across failures", ["rest n-[0-9]", "fail n-1", "rest n-[0-9]", "fail n-2"], [0, 2], []],
    [
      "joins cool-downs across all that changes no powered-down node",
      ["rest n-1", "address n-1", "explain n-1", "correct n-1", "report n-1", "reserve n-1", "rest n-1"],
      [0, 6],
      [1],
    ],
    ["lets cool-downs pass a failure that waits", ["address n-1", "fail n-1", "rest n-1", "rest n-2"], [2, 3], [0]],
    ["lets only an address pass a cool-down", ["fail n-1", "rest n-5", "fail n-2", "address n-5"], [0], [3]],
    ["keeps a cool-down behind a return to service", ["rest n-1", "returnToService n-2", "rest n-2"], [0], []],
    ["has a drain with a limit alone", ["drain n-1 2", "drain n-2 2", "drain n-3"], [0], []],
    ["adds no drain with a limit to others", ["drain n-1", "drain n-2 2", "drain n-3"], [0, 2], []],
  ];
  for (const [title, commands, others, addresses] of CASES) {
    it(title, () => {
      const placesIn = (lane) => nextBatch(commands.map(waitingOf), lane).map(({ index }) => index);
      assert.deepEqual([placesIn("others"), placesIn("addresses")], [others, addresses]);
    });
  }
});
