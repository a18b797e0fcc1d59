# A cluster that a department shares: accounting, login nodes, a controller that can be lost, and a budget for each team.
# The prices are examples. Put in what you pay for one node for an hour.
slurm_cluster_name: physics
project: demo
bucket_path: gs://demo-slurm/physics
region: us-central1

controller:
  zone: us-central1-a
  machine_type: e2-standard-4
  # Users can submit only under the accounts that sacctmgr gives them, so each job counts against its own team's budget.
  accounting: {enforce: true}
  state_disk: {size_gb: 1000, snapshot_days: 30}

login:
  count: 2
  machine_type: e2-standard-4

# In `batch`, Slurm starts Spot nodes before on-demand ones.
weight_by_cost: true
max_hourly_cost: 120
budgets:
  - {account: astro, limit: 3000, period: month}
  - {account: ml, limit: 5000, period: month}
  - {partition: gpu, limit: 400, period: day}
  - {limit: 10000, period: month}

nodeset:
  spot:
    machine_type: n2-standard-16
    node_count_dynamic_max: 100
    spot: true
    hourly_cost: 0.25
  cpu:
    machine_type: n2-standard-16
    node_count_dynamic_max: 50
    hourly_cost: 0.78
  l4:
    machine_type: g2-standard-24
    node_count_dynamic_max: 16
    hourly_cost: 2.00

partitions:
  batch:
    partition_nodeset: [spot, cpu]
    partition_conf: {Default: YES, MaxTime: "2-00:00:00"}
  gpu:
    partition_nodeset: [l4]
    partition_conf: {MaxTime: "1-00:00:00"}
