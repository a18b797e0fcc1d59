# One nodeset and one partition. Add bucket_path, or keep this file in a bucket, to run the agent on it.
slurm_cluster_name: lab
project: demo
nodeset:
  cpu:
    machine_type: n2-standard-4
    node_count_dynamic_max: 100
    zone_policy_allow: [us-central1-a, us-central1-b]
partitions:
  batch:
    partition_nodeset: [cpu]
    partition_conf: {Default: YES}
