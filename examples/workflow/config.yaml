slurm_cluster_name: lab
project: demo
region: us-central1
nodeset:
  small: { machine_type: n2-standard-2, node_count_dynamic_max: 2 }
  wide: { machine_type: n2-standard-4, node_count_dynamic_max: 2 }
partitions:
  small: { partition_nodeset: [small], partition_conf: { Default: YES } }
  wide: { partition_nodeset: [wide] }
