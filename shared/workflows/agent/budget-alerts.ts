import { z } from "zod";
import { alertKeyOf, figuresOf, type Standing } from "../../core/budgets/standing.ts";
import { OBJECTS } from "../../core/deployment/resources.ts";
import { decodeOr, defineFormat } from "../../core/formats/all-formats.ts";
import type { AgentPorts } from "./ports.ts";

const RAISED = defineFormat("list of budget alerts", 1, z.object({ raised: z.array(z.string()) }));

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
    const raised = new Set((this.#raised ??= await this.#read()));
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
    if (!this.#isSaved)
      this.#isSaved = await blobs.write(OBJECTS.budgetAlerts, RAISED.encode({ raised: this.#raised }));
  }

  async #read(): Promise<string[]> {
    const blob = await this.#ports.blobs.read(OBJECTS.budgetAlerts);
    return (blob && decodeOr(RAISED, blob.text, () => undefined)?.raised) ?? [];
  }
}
