import type { Bench, Row } from "../bench.ts";
import { type Figure, figuresOf, type Goal, highest, sum } from "../figure.ts";
import { type Burst, markUp, resume, suspend } from "../rig/power.ts";
import { Rig } from "../rig/rig.ts";
import { surroundingFigures } from "../rig/span.ts";
import { SIZES } from "../site.ts";
import { lendToSync } from "./sync.ts";

/** A third of the baseline's time, and a quarter of its CPU. */
const RESUME_GOAL = { nodes: 1000, time: { baseline: 0.78, target: 0.26 }, hook: { baseline: 0.77, target: 0.19 } };
/** The ratio of 0.04 that was reached when the baseline was taken. */
const SUSPEND_GOAL = { nodes: 1000, time: { baseline: 15.7, target: 0.63 } };
/** Enough to take every path of a large burst, so that each client is loaded. */
const WARM_UP_NODES = 100;

/** All nodes of a cluster go up and down in each run. */
function cyclesOf(bench: Bench, nodes: number): Promise<{ up: Burst; down: Burst }[]> {
  return bench.once(`cycles of ${nodes}`, () =>
    Rig.with(bench, { nodes }, async (rig) => {
      const cycle = async (count: number): Promise<{ up: Burst; down: Burst }> => {
        const up = await resume(rig, count);
        await markUp(rig, count);
        if (count === nodes) await lendToSync(rig, nodes);
        const down = await suspend(rig, count);
        bench.note(
          `${count} of ${nodes} nodes: resume ${up.seconds.toFixed(2)} s, suspend ${down.seconds.toFixed(2)} s`,
        );
        return { up, down };
      };
      await cycle(Math.min(nodes, WARM_UP_NODES));
      return bench.repeat(() => cycle(nodes), bench.runs(nodes));
    }),
  );
}

function cpuSecondsOf({ product, hookCpuSeconds }: Burst): number {
  return hookCpuSeconds + sum(Object.values(product).map((usage) => usage.cpuSeconds + usage.childCpuSeconds));
}

function partsOf(bursts: Burst[], nodes: number, main: "create" | "delete", hookGoal?: Goal): Figure[] {
  const figure = figuresOf(bursts, nodes);
  return [
    figure(hookGoal ? "hook" : "cpu.hook", "Controller CPU for the hook", "s", (run) => run.hookCpuSeconds, hookGoal),
    figure("cpu.all", "product's CPU, until no message is left", "s", cpuSecondsOf),
    ...([main, "register", "agent"] as const).map((name) =>
      figure(`cpu.${name}`, `CPU of ${name}`, "s", ({ product }) => product[name].cpuSeconds),
    ),
    figure("cpu.commands", "CPU of the agent's Slurm commands", "s", ({ product }) => product.agent.childCpuSeconds),
    highest(figure("memory.main", `peak memory of ${main}`, "MB", ({ product }) => product[main].peakMb)),
    highest(figure("memory.register", "peak memory of register", "MB", ({ product }) => product.register.peakMb)),
    ...surroundingFigures(bursts, nodes),
  ];
}

export const resumeRow: Row = async (bench) => {
  const figures: Figure[] = [];
  for (const nodes of bench.sizes([...SIZES, RESUME_GOAL.nodes].sort((a, b) => a - b))) {
    const bursts = (await cyclesOf(bench, nodes)).map(({ up }) => up);
    const goal = nodes === RESUME_GOAL.nodes ? RESUME_GOAL : undefined;
    figures.push(
      figuresOf(bursts, nodes)("time", "Resume: hook start to last create call", "s", (run) => run.seconds, goal?.time),
      ...partsOf(bursts, nodes, "create", goal?.hook),
    );
  }
  return figures;
};

export const suspendRow: Row = async (bench) => {
  const figures: Figure[] = [];
  for (const nodes of bench.sizes([...SIZES, SUSPEND_GOAL.nodes].sort((a, b) => a - b))) {
    const bursts = (await cyclesOf(bench, nodes)).map(({ down }) => down);
    const goal = nodes === SUSPEND_GOAL.nodes ? SUSPEND_GOAL.time : undefined;
    figures.push(
      figuresOf(bursts, nodes)("time", "Suspend: hook start to last delete call", "s", (run) => run.seconds, goal),
      ...partsOf(bursts, nodes, "delete"),
    );
  }
  return figures;
};
