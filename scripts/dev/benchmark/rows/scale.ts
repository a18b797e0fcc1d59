import type { Row } from "../bench.ts";
import { type Figure, median } from "../figure.ts";
import { SIZES } from "../site.ts";
import { resumeRow, suspendRow } from "./bursts.ts";
import { syncRow } from "./sync.ts";

/** Ten times the nodes may take twelve times the time and the memory. */
const SLACK = 1.2;

const COMPARED: [name: string, row: Row, keys: Record<string, string>][] = [
  ["resume", resumeRow, { time: "time", CPU: "cpu.all", memory: "memory.main" }],
  ["suspend", suspendRow, { time: "time", memory: "memory.main" }],
  ["sync", syncRow, { CPU: "cpu", memory: "memory" }],
];

/** Compares the medians of each size with those of the size before. */
export const scaleRow: Row = async (bench) => {
  const sizes = bench.sizes(SIZES).toSorted((a, b) => a - b);
  if (sizes.length < 2) bench.note("The scale row needs two sizes, as in --nodes 500,5000");
  const figures: Figure[] = [];
  for (const [name, row, keys] of sizes.length < 2 ? [] : COMPARED) {
    const measured = await bench.once(name, () => row(bench));
    for (const [quantity, key] of Object.entries(keys)) {
      const medianAt = (nodes: number): number =>
        median(measured.find((figure) => figure.key === key && figure.nodes === nodes)?.samples ?? []);
      for (const [index, nodes] of sizes.entries()) {
        const smaller = sizes[index - 1];
        if (smaller === undefined) continue;
        figures.push({
          key: `${name}-${quantity}`,
          label: `Scale: ${name} ${quantity}, against ${smaller.toLocaleString("en-US")} nodes`,
          nodes,
          unit: "×",
          samples: [medianAt(nodes) / medianAt(smaller)],
          target: (SLACK * nodes) / smaller,
        });
      }
    }
  }
  return figures;
};
