# The cluster that `slurmburst local up` starts when it is given no configuration.
slurm_cluster_name: lab
project: demo
nodeset:
  cpu:
    machine_type: n2-standard-4
    node_count_dynamic_max: 16
    zone_policy_allow: [us-central1-a]
partitions:
  batch:
    partition_nodeset: [cpu]
    partition_conf: { Default: YES }
