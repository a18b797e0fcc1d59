/** Array tasks as Slurm names them: `3_1` for one, and `3_[1-9:2,12%4]` for several that wait as one. */

export function shareTasks(a: string, b = ""): boolean {
  const array = /^\d+_/.exec(a)?.[0];
  return array !== undefined && b.startsWith(array) && overlap(tasksOf(a), tasksOf(b));
}

interface Tasks {
  first: number;
  last: number;
  step: number;
}

/** Slurm cuts a long list short with `...`, which then stands for all later tasks. */
function tasksOf(label: string): Tasks[] {
  const list = label.slice(label.indexOf("_")).replace(/%\d*/, "");
  const tasks = [...list.replace(/[\d:-]*\.\.\./, "").matchAll(/(\d+)(?:-(\d+)(?::(\d+))?)?/g)].map(
    ([, first, last = first, step]) => ({ first: Number(first), last: Number(last), step: Number(step) || 1 }),
  );
  return list.includes("...") ? [...tasks, { first: (tasks.at(-1)?.last ?? -1) + 1, last: Infinity, step: 1 }] : tasks;
}

function overlap(asked: Tasks[], listed: Tasks[]): boolean {
  const has = ({ first, last, step }: Tasks, task: number): boolean =>
    task >= first && task <= last && (task - first) % step === 0;
  return asked.some((a) =>
    listed.some((b) => {
      if (a.first === a.last) return has(b, a.first);
      return b.first === b.last ? has(a, b.first) : a.first <= b.last && b.first <= a.last;
    }),
  );
}

export function taskCountOf(label = ""): number {
  if (!label.includes("[") || label.includes("...")) return 1;
  return tasksOf(label).reduce((sum, { first, last, step }) => sum + Math.floor((last - first) / step) + 1, 0);
}
