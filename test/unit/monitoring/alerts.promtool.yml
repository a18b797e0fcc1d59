rule_files: [../../../examples/prometheus/alerts.yml]
tests:
  - name: a healthy cluster raises nothing, even with old failures and new preemptions
    interval: 1m
    input_series:
      - { series: 'up{job="slurmburst"}', values: 1x60 }
      - { series: 'slurmburst_source_up{source="fleet"}', values: 1x60 }
      - { series: slurmburst_sync_age_seconds, values: 30x60 }
      - { series: slurmburst_spool_depth, values: 0x60 }
      - { series: slurmburst_schedds_up, values: 1x60 }
      - { series: 'slurmburst_node_failures_total{kind="failed"}', values: 3x60 }
      - { series: 'slurmburst_node_failures_total{kind="lost"}', values: 0+1x60 }
      - { series: 'slurmburst_node_ready_seconds_bucket{le="300"}', values: 0+1x60 }
      - { series: 'slurmburst_node_ready_seconds_bucket{le="+Inf"}', values: 0+1x60 }
      - { series: slurmburst_hourly_cost, values: 5x60 }
      - { series: slurmburst_hourly_cost_limit, values: 10x60 }
      - { series: slurmburst_config_applied, values: 1x60 }
      - { series: slurmburst_partition_gpus, values: 8x60 }
      - { series: slurmburst_partition_gpus_unschedulable, values: 1x60 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 45m, exp_samples: [] }
  - name: each of the twelve faults raises its alert, a reason's first failure too
    interval: 1m
    input_series:
      - { series: 'up{job="slurmburst"}', values: 0x60 }
      - { series: 'slurmburst_source_up{source="slurm"}', values: 0x60 }
      - { series: 'slurmburst_source_up{source="fleet"}', values: 1x60 }
      - { series: slurmburst_spool_depth, values: 2x60 }
      - { series: slurmburst_schedds_up, values: 0x60 }
      - { series: slurmburst_breakers_open, values: 1x60 }
      - { series: slurmburst_repairs_stopped, values: 1x60 }
      - { series: 'slurmburst_node_failures_total{kind="failed"}', values: _x40 1x20 }
      - { series: 'slurmburst_node_ready_seconds_bucket{le="300"}', values: 0x60 }
      - { series: 'slurmburst_node_ready_seconds_bucket{le="600"}', values: 0+1x60 }
      - { series: 'slurmburst_node_ready_seconds_bucket{le="+Inf"}', values: 0+1x60 }
      - { series: slurmburst_hourly_cost, values: 9.5x60 }
      - { series: slurmburst_hourly_cost_limit, values: 10x60 }
      - { series: slurmburst_config_applied, values: 0x60 }
      - { series: slurmburst_partition_gpus, values: 8x60 }
      - { series: slurmburst_partition_gpus_unschedulable, values: 4x60 }
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 45m
        exp_samples: [{ labels: "{}", value: 12 }]
