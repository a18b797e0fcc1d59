# L4 and T4 nodes in one partition, A100 nodes that are placed close together for each job, and reserved H100 nodes.
slurm_cluster_name: train
project: demo
bucket_path: gs://demo-slurm/train
region: us-central1
nodeset:
  l4:
    machine_type: g2-standard-24
    node_count_dynamic_max: 20
    zone_policy_deny: [us-central1-f]
    spot: true
    fallbacks:
      - {spot: false, after_seconds: 60, max_nodes: 4}
    node_conf: {Features: l4}
  t4:
    machine_type: n1-standard-8
    gpu: {type: nvidia-tesla-t4, count: 1}
    node_count_dynamic_max: 20
    node_conf: {Features: t4}
  a100:
    machine_type: a2-highgpu-8g
    node_count_dynamic_max: 32
    zone_policy_allow: [us-central1-a, us-central1-c]
    enable_placement: true
    placement_max_distance: 2
    disk_size_gb: 200
  h100:
    machine_type: a3-highgpu-8g
    node_count_static: 2
    node_count_dynamic_max: 6
    zone_policy_allow: [us-central1-a]
    reservation_name: h100-pool
    maintenance_interval: PERIODIC
    disk_size_gb: 200
    instance_properties:
      networkPerformanceConfig: {totalEgressBandwidthTier: DEFAULT}
partitions:
  small:
    partition_nodeset: [l4, t4]
    partition_conf: {Default: YES}
  a100:
    partition_nodeset: [a100]
    enable_job_exclusive: true
    partition_conf: {ResumeTimeout: 600}
  h100:
    partition_nodeset: [h100]
    partition_conf: {ResumeTimeout: 900}
