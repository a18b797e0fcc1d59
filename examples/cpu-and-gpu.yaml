# Two nodes that are always on, Spot nodes with fallbacks, and GPU nodes that serve one job each.
slurm_cluster_name: ml-prod
project: demo
bucket_path: gs://demo-slurm/ml-prod
region: us-central1
nodeset:
  debug:
    machine_type: n2-standard-2
    node_count_static: 2
  spot:
    machine_type: c2-standard-30
    threads_per_core: 1
    node_count_dynamic_max: 500
    zone_policy_deny: [us-central1-f]
    spot: true
    fallbacks:
      - {machine_type: c2d-standard-32}
      - {spot: false, after_seconds: 60, max_nodes: 20}
  a100:
    machine_type: a2-highgpu-4g
    node_count_dynamic_max: 16
    zone_policy_allow: [us-central1-a, us-central1-c]
    disk_size_gb: 200
    labels: {team: vision}
    node_conf: {Features: a100}
partitions:
  debug:
    partition_nodeset: [debug]
    partition_conf: {Default: YES, MaxTime: "1:00:00"}
  batch:
    partition_nodeset: [spot]
    partition_conf: {SuspendTime: 120}
  gpu:
    partition_nodeset: [a100]
    enable_job_exclusive: true
    partition_conf: {ResumeTimeout: 600}
