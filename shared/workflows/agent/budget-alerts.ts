import { alertKeyOf, figuresOf, type Standing } from "../../core/budgets/standing.ts";
import { readRaised, saveRaised } from "../state/budgets.ts";
import type { AgentPorts } from "./ports.ts";

/** Raises each budget's alerts once. The list is in the bucket, so that a new agent or controller does not repeat them. */
export class BudgetAlerts {
  readonly #ports: Pick<AgentPorts, "blobs" | "log">;
  #raised: string[] | undefined;
  #isSaved = true;

  constructor(ports: Pick<AgentPorts, "blobs" | "log">) {
    this.#ports = ports;
  }

  async raise(standings: Standing[]): Promise<void> {
    const { blobs, log } = this.#ports;
    const due = standings.filter(({ state }) => state !== "ok");
    if (due.length === 0) return;
    const raised = new Set((this.#raised ??= await readRaised(blobs)));
    // Spend can fall a little, when a VM turns out to have gone earlier, and that must not warn of a budget again.
    const fresh = due.filter((it) => !raised.has(alertKeyOf(it)) && !raised.has(alertKeyOf({ ...it, state: "full" })));
    for (const standing of fresh) {
      const { state, ...fields } = standing;
      const text = state === "full" ? "A budget is full, and its jobs are held" : "A budget is 80% spent";
      log.error(`${text}: ${figuresOf(standing)}`, { alert: `budget-${state}`, ...fields });
    }
    if (fresh.length > 0) {
      const possible = standings.flatMap((it) => [
        alertKeyOf({ ...it, state: "warning" }),
        alertKeyOf({ ...it, state: "full" }),
      ]);
      this.#raised = [...possible.filter((key) => raised.has(key)), ...fresh.map(alertKeyOf)];
      this.#isSaved = false;
    }
    if (!this.#isSaved) this.#isSaved = await saveRaised(blobs, this.#raised);
  }
}
