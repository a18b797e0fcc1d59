groups:
  - name: slurmburst
    rules:
      - alert: SlurmburstAgentDown
        expr: up{job="slurmburst"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The agent at {{ $labels.instance }} does not answer. See `systemctl status slurmburst-agent`."
      - alert: SlurmburstSourceUnreadable
        expr: slurmburst_source_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent cannot read {{ $labels.source }}, so those metrics are absent. Run `slurmburst doctor`."
      - alert: SlurmburstSyncStale
        expr: >
          slurmburst_sync_age_seconds > 600
          or (slurmburst_source_up{source="fleet"} == 1 unless ignoring (source) slurmburst_sync_age_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No sync pass is finishing, so leaked VMs are not removed. Run `slurmburst doctor`."
      - alert: SlurmburstScheddSilent
        expr: slurmburst_schedds_up == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A schedd does not answer, so its pilots are neither submitted nor removed. See agent.log."
      - alert: SlurmburstSpoolStuck
        expr: slurmburst_spool_depth > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} hook calls have not reached Pub/Sub. See agent.log."
      - alert: SlurmburstBreakerOpen
        expr: slurmburst_breakers_open > 0
        labels: {severity: critical}
        annotations:
          summary: "Nodeset {{ $labels.nodeset }} gets no VMs ({{ $labels.reason }}). See `slurmburst status`."
      - alert: SlurmburstRepairsStopped
        expr: slurmburst_repairs_stopped > 0
        labels: {severity: critical}
        annotations:
          summary: "Too many nodes of {{ $labels.nodeset }} are unhealthy, so none is repaired. See `slurmburst status`."
      - alert: SlurmburstNodesFailing
        # A preemption, like any other VM that was taken away, has the kind "lost", and raises no alert.
        # A reason's series begins at its first count, which `increase` does not see.
        expr: >
          increase(slurmburst_node_failures_total{kind="failed"}[15m]) > 0
          or (slurmburst_node_failures_total{kind="failed"}
            unless last_over_time(slurmburst_node_failures_total[1h] offset 15m))
        labels: {severity: warning}
        annotations:
          summary: "Nodes of {{ $labels.nodeset }} failed ({{ $labels.reason }}). Run `slurmburst why NODE`."
      - alert: SlurmburstSlowBoots
        expr: histogram_quantile(0.9, rate(slurmburst_node_ready_seconds_bucket[1h])) > 300
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A tenth of the nodes of {{ $labels.nodeset }} take over {{ $value | humanizeDuration }} to join."
      - alert: SlurmburstCostNearLimit
        expr: slurmburst_hourly_cost > 0.9 * slurmburst_hourly_cost_limit
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The VMs cost {{ $value }} an hour, over 90% of the limit. See `slurmburst cost`."
      - alert: SlurmburstConfigNotApplied
        expr: slurmburst_config_applied == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Slurm does not have the newest configuration yet. `slurmburst status` shows what it waits for."
      - alert: SlurmburstGpusUnschedulable
        expr: slurmburst_partition_gpus_unschedulable / slurmburst_partition_gpus > 0.25
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the GPUs of {{ $labels.partition }} are down or drained."
