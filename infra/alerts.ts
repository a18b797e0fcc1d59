import * as gcp from "@pulumi/gcp";
import * as pulumi from "@pulumi/pulumi";
import { FUNCTIONS, SYNC_PERIOD_SECONDS, topicName } from "../shared/core/deployment.ts";
import type { Scope } from "./scope.ts";

/** Five missed passes in a row are no accident. */
const STALE_SYNC_SECONDS = 5 * SYNC_PERIOD_SECONDS;
/** Most alerts are logged again by every pass. */
const NOTIFY_PERIOD_SECONDS = 3600;

/** The values of `alert` that have a policy of their own, with what to do. One more policy takes all others. */
const CURES: Record<string, string> = {
  "controller-silent": "The controller has stopped reporting. Check slurmctld and the slurmburst agent.",
  orphans: "VMs are being deleted that no suspend hook asked for. Find out what made them.",
  "breaker-open": "A nodeset's VMs are refused or do not join. Mend the cause, then run `slurmburst release NODESET`.",
};

type Condition = Omit<gcp.types.input.monitoring.AlertPolicyCondition, "displayName">;

export function addAlerts(scope: Scope): void {
  const { project, cluster } = scope.site;
  const services = FUNCTIONS.map(({ name }) => `"${scope.nameOf(name)}"`).join(" OR ");
  const ownLogs = `resource.type="cloud_run_revision"\nAND resource.labels.service_name=(${services})`;
  // What is not acted on, in shadow mode or a pause, is logged as INFO.
  const logged = (match: string): Condition => ({
    conditionMatchedLog: {
      filter: `${ownLogs}\nAND severity="ERROR"\nAND ${match}`,
      labelExtractors: { alert: "EXTRACT(jsonPayload.alert)" },
    },
  });
  for (const [alert, cure] of Object.entries(CURES))
    addPolicy(scope, alert, cure, logged(`jsonPayload.alert="${alert}"`));
  const named = Object.keys(CURES).map((alert) => `"${alert}"`);
  const others = logged(`jsonPayload.alert:*\nAND NOT jsonPayload.alert=(${named.join(" OR ")})`);
  addPolicy(scope, "other", "Read the log entry, and look its `alert` up in slurmburst's docs/operations.md.", others);

  const passes = scope.add(gcp.logging.Metric, "passes", {
    project,
    name: scope.nameOf("passes"),
    filter: `${ownLogs}\nAND jsonPayload.event="pass"`,
    metricDescriptor: { metricKind: "DELTA", valueType: "INT64" },
  });
  addPolicy(scope, "stale-sync", "No sync pass finishes. Read the logs of slurmsync and of its scheduler job.", {
    conditionThreshold: {
      filter: pulumi.interpolate`resource.type="cloud_run_revision" AND metric.type="logging.googleapis.com/user/${passes.name}"`,
      // Each deployment is a new revision with a series of its own, and the old one falls silent.
      aggregations: [
        { alignmentPeriod: `${STALE_SYNC_SECONDS}s`, perSeriesAligner: "ALIGN_SUM", crossSeriesReducer: "REDUCE_SUM" },
      ],
      comparison: "COMPARISON_LT",
      thresholdValue: 1,
      duration: `${SYNC_PERIOD_SECONDS}s`,
      evaluationMissingData: "EVALUATION_MISSING_DATA_ACTIVE",
    },
  });

  const deadLetters = topicName(cluster, "dead-letters");
  addPolicy(scope, "dead-letters", `Messages were given up. Pull them from ${deadLetters}, and read the logs.`, {
    conditionThreshold: {
      filter: [
        'resource.type="pubsub_subscription"',
        'metric.type="pubsub.googleapis.com/subscription/num_undelivered_messages"',
        `resource.labels.subscription_id="${deadLetters}"`,
      ].join(" AND "),
      comparison: "COMPARISON_GT",
      thresholdValue: 0,
      duration: "0s",
    },
  });
}

function addPolicy(scope: Scope, name: string, cure: string, condition: Condition): void {
  scope.add(gcp.monitoring.AlertPolicy, `alert-${name}`, {
    project: scope.site.project,
    displayName: scope.nameOf(name),
    combiner: "OR",
    conditions: [{ displayName: name, ...condition }],
    documentation: { content: cure, mimeType: "text/markdown" },
    notificationChannels: scope.options.notificationChannels,
    // Required for a policy on logs, and refused for any other.
    ...(condition.conditionMatchedLog && {
      alertStrategy: { notificationRateLimit: { period: `${NOTIFY_PERIOD_SECONDS}s` } },
    }),
  });
}
