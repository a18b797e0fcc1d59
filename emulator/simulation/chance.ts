import type { Timeline } from "../timeline.ts";

/** Choices drawn from a timeline's seed. */
export class Chance {
  readonly #timeline: Pick<Timeline, "random">;

  constructor(timeline: Pick<Timeline, "random">) {
    this.#timeline = timeline;
  }

  is(probability: number): boolean {
    return this.#timeline.random() < probability;
  }

  /** Both ends included. */
  between(least: number, most: number): number {
    return least + Math.floor(this.#timeline.random() * (most - least + 1));
  }

  seconds(least: number, most: number): number {
    return this.between(least * 1000, most * 1000);
  }

  oneOf<T>(choices: readonly [T, ...T[]]): T;
  oneOf<T>(choices: readonly T[]): T | undefined;
  oneOf<T>(choices: readonly T[]): T | undefined {
    return choices[this.between(0, choices.length - 1)];
  }
}
