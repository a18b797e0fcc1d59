import type { Command } from "commander";
import { formatJson } from "../printable.ts";

export function register(program: Command): void {
  program
    .command("why")
    .description("tell what happened to a node or job, what happens next, and what you can do")
    .argument("<node-or-job>", "a job such as 4, 3_1 or 5+0, a node's name, or a hostlist")
    .argument("[more...]", "the rest of it, as in: why job 4")
    .option("--json", "print the result as JSON")
    .option("--all-steps", "print every step, and do not fold tries that failed alike")
    .option("--slurm-only", "ask only Slurm, as is done without a readable configuration")
    .action(async (first: string, more: string[], options: Record<string, boolean>, command: Command) => {
      const { askWhy } = await import("../ask-why.ts");
      const { formatStory } = await import("../story-text.ts");
      const story = await askWhy([first, ...more].join(" "), command, options.slurmOnly);
      console.log(options.json ? formatJson(story) : formatStory(story, Date.now(), options.allSteps));
    });
}
