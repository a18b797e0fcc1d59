/**
 * The steps that rebuild lost records. Each takes many reads and may hold a listing of every VM, so the requests of an
 * instance share them: one that finds a step under way waits for it, and then reads the records again.
 */
export class Rebuild {
  readonly #underWay = new Map<string, Promise<void>>();

  share(step: "begin" | "survey", work: () => Promise<void>): Promise<void> {
    const underWay = this.#underWay.get(step) ?? work().finally(() => this.#underWay.delete(step));
    this.#underWay.set(step, underWay);
    return underWay;
  }
}
