import { Gauge, Registry } from "prom-client";
import type { Standing } from "../../../shared/core/budgets/standing.ts";
import { type Census, censusOf, censusOfLastPass } from "../../../shared/core/status/census.ts";
import { GPU_METRICS, gpuCountsOf, MEMBERSHIP_METRIC } from "../../../shared/core/status/gpu-counts.ts";
import { slurmWordOf, stateOfRow } from "../../../shared/core/status/node-condition.ts";
import { pilotCounts } from "../../../shared/core/status/pilots.ts";
import type { SlurmStatus } from "../../../shared/core/status/types.ts";
import type { FleetReading } from "../../../shared/workflows/state/fleet-status.ts";
import { EventMetrics } from "./event-metrics.ts";
import { inTime, type Sources } from "./sources.ts";

type Sample = [labels: Record<string, string>, value: number];
/** Samples with the same labels add up. */
type AddGauge = (name: string, help: string, samples: Sample[] | number | undefined) => void;

/**
 * Each scrape builds its gauges anew, so a metric whose source could not be read is absent, and never zero or an old
 * value.
 */
export function metricsOf(sources: Sources): () => Promise<{ type: string; body: string }> {
  const events = new EventMetrics(sources);
  return async () => {
    const registry = new Registry();
    registry.setDefaultLabels({ slurm_cluster: sources.cluster });
    const add: AddGauge = (name, help, given) => {
      const samples: Sample[] = typeof given === "number" ? [[{}, given]] : (given ?? []);
      if (samples[0] === undefined) return;
      const gauge = new Gauge({ name, help, labelNames: Object.keys(samples[0][0]), registers: [registry] });
      for (const [labels, value] of samples) gauge.inc(labels, value);
    };
    const role = sources.role?.().role;
    add("slurmburst_agent_active", "Whether this agent is the active one of two.", role && Number(role === "active"));
    // A standby gives nothing else, so that a sum over both hosts counts each node once.
    if (role === "standby") return { type: registry.contentType, body: await registry.metrics() };
    const [slurm, fleet, spool, budgets] = await Promise.all([
      inTime(sources.slurm()),
      inTime(sources.fleet()),
      inTime(sources.spoolDepth()),
      inTime(sources.budgets()),
    ]);
    add(
      "slurmburst_source_up",
      "Whether the source could be read. If not, its metrics are absent.",
      Object.entries({ slurm, fleet, spool, ...(budgets?.value.length !== 0 && { budgets }) }).map(([source, read]) => [
        { source },
        read ? 1 : 0,
      ]),
    );
    add("slurmburst_spool_depth", "Hook calls that have not been sent yet.", spool?.value);
    if (slurm) addSlurm(add, slurm.value, sources);
    if (budgets) addBudgets(add, budgets.value);
    if (fleet?.value) {
      const ours = slurm?.value.nodes.filter(({ name }) => sources.nodesetOf(name) !== undefined);
      addCensus(add, ours ? censusOf(ours, fleet.value.fleet) : censusOfLastPass(fleet.value.fleet));
      addFleet(add, fleet.value, sources);
      events.take(fleet.value.fleet.events);
    }
    events.addTo(registry);
    return { type: registry.contentType, body: await registry.metrics() };
  };
}

function addSlurm(add: AddGauge, { nodes, problems }: SlurmStatus, sources: Sources): void {
  add(
    "slurmburst_nodes",
    "Slurm's nodes.",
    nodes.map((node) => [{ nodeset: sources.nodesetOf(node.name) ?? "", state: slurmWordOf(stateOfRow(node)) }, 1]),
  );
  add(
    "slurmburst_unreadable_records",
    "Entries in Slurm's output that could not be read with certainty.",
    problems.length,
  );
  add(
    MEMBERSHIP_METRIC,
    "The partitions of each node with GPUs.",
    nodes.flatMap(({ name: node, gpus, partitions }) =>
      gpus > 0 ? partitions.map((partition): Sample => [{ node, partition }, 1]) : [],
    ),
  );
  const counts = gpuCountsOf(nodes);
  for (const { scope, measure, name, help } of GPU_METRICS) {
    const own = counts.filter((count) => count.scope === scope && count.measure === measure);
    add(
      name,
      help,
      own.map((count) => [{ [scope]: count.name }, count.value]),
    );
  }
}

function addBudgets(add: AddGauge, standings: Standing[]): void {
  const each = (valueOf: (standing: Standing) => number): Sample[] =>
    standings.map((it) => [{ scope: it.scope, name: it.name, period: it.period }, valueOf(it)]);
  add(
    "slurmburst_budget_limit",
    "What may be spent in the period.",
    each(({ limit }) => limit),
  );
  add(
    "slurmburst_budget_spent",
    "What has been spent in the period, as of the last sync pass.",
    each(({ spent }) => spent),
  );
  add(
    "slurmburst_budget_full",
    "Whether the budget holds its jobs.",
    each(({ state }) => Number(state === "full")),
  );
}

function addCensus(add: AddGauge, census: Census): void {
  add(
    "slurmburst_fleet_nodes",
    "The nodesets' nodes. While Slurm cannot be read, as the last sync pass saw them.",
    (["running", "booting", "failing", "down", "stopping", "off", "held"] as const).flatMap((phase): Sample[] =>
      census[phase] ? [[{ phase }, census[phase].count]] : [],
    ),
  );
  add(
    "slurmburst_unused_vms",
    "VMs that are on, although their nodes have no job and can get none.",
    census.unusedVms?.count,
  );
  add(
    "slurmburst_stale_vms",
    "VMs whose image, template or boot settings differ from what would be made now.",
    census.stale?.count,
  );
}

function addFleet(add: AddGauge, { fleet, syncedAtMs, pilots }: FleetReading, sources: Sources): void {
  const ageSeconds = Math.max(0, sources.nowMs() - syncedAtMs) / 1000;
  add("slurmburst_sync_age_seconds", "Time since the last sync pass. The metrics about VMs are this old.", ageSeconds);
  add(
    "slurmburst_pilots",
    "Pilots as the agent's last pass saw them.",
    pilotCounts(fleet).map(({ ce, state, count }) => [{ ce, state }, count]),
  );
  add("slurmburst_schedds_up", "Whether every schedd answered the agent's last pass.", pilots && Number(pilots.isSeen));
  add("slurmburst_hourly_cost", "What the VMs cost for each hour, by the configured prices.", fleet.hourlyCost);
  add("slurmburst_hourly_cost_limit", "The configured limit on the hourly cost.", fleet.maxHourlyCost);
  add(
    "slurmburst_shortages",
    "Shortages that keep a machine type from being tried in a zone.",
    fleet.shortages.map(({ zone, machineType, spot }) => [{ zone, machine_type: machineType, spot: String(spot) }, 1]),
  );
  add(
    "slurmburst_breakers_open",
    "Breakers that keep a nodeset from getting VMs.",
    fleet.rests.filter((rest) => rest.untilMs === undefined).map(({ nodeset, code }) => [{ nodeset, reason: code }, 1]),
  );
  add(
    "slurmburst_repairs_stopped",
    "Nodesets whose unhealthy nodes are not repaired until a person releases them.",
    fleet.repairStops?.map(({ nodeset }) => [{ nodeset }, 1]),
  );
  add(
    "slurmburst_config_applied",
    "Whether the controller has applied the configuration that the functions use.",
    Number(fleet.configVersion === sources.appliedVersion()),
  );
}
