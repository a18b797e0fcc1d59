# Spot v4 slices of four VMs, a small v5e that is stopped and kept between jobs, and large v6e slices from the queue.
slurm_cluster_name: train
project: demo
bucket_path: gs://demo-slurm/train
nodeset_tpu:
  v4:
    zone: us-central2-b
    node_type: v4-32
    node_count_dynamic_max: 16 # four slices
    spot: true
    docker_image: &image us-docker.pkg.dev/demo/slurm/tpu-node:24.11
  dev:
    zone: us-west4-a
    node_type: v5litepod-4
    node_count_dynamic_max: 2
    preserve_tpu: true
    docker_image: *image
  v6e:
    zone: us-east5-b
    accelerator_config: {version: V6E, topology: 8x8}
    node_count_dynamic_max: 32 # two slices
    queued: true
    data_disks: [corpus]
    docker_image: *image
partitions:
  dev:
    partition_nodeset_tpu: [dev]
    partition_conf: {Default: YES}
  v4:
    partition_nodeset_tpu: [v4]
  v6e:
    partition_nodeset_tpu: [v6e]
    enable_job_exclusive: true
