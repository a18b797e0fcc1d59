slurm_cluster_name: a-name-of-twenty-eight-chars
project: my-project
region: us-central1
bucket_path: gs://shared-bucket/clusters/full
enable_slurm_auth: true
munge_secret: slurmburst-a-name-of-twenty-eight-chars-munge-key
controller:
  zone: us-central1-a
  machine_type: n4-standard-4
  disk_size_gb: 200
  enable_shielded_vm: true
  accounting: {database: {host: 10.9.0.3, password_secret: projects/other-project/secrets/slurm-db}}
  state_disk: {size_gb: 500, snapshot_days: 30}
  subnets: {us-central1: 10.7.0.0/16, europe-west4: 10.8.0.0/16}
login:
  count: 2
  machine_type: c4-standard-4
  zone: europe-west4-a
  disk_size_gb: 80
  labels: {team: physics}
  tags: [ssh]
  metadata: {motd: "${HOME} stays text"}
  enable_shielded_vm: true
login_network_storage: [{server_ip: filer, remote_mount: /archive, local_mount: /archive}]
nodeset:
  spot:
    machine_type: c4-standard-8
    node_count_dynamic_max: 10
    region: europe-west4
    spot: true
    threads_per_core: 1
    labels: {team: physics}
    service_account: {email: own-nodes@my-project.iam.gserviceaccount.com}
  gpu:
    machine_type: n1-standard-8
    node_count_dynamic_max: 4
    gpu: {type: nvidia-tesla-t4, count: 2}
    disk_type: pd-ssd
    disk_size_gb: 120
    additional_disks:
      - {disk_type: local-ssd, disk_size_gb: 375}
      - {disk_type: pd-balanced, disk_size_gb: 500}
  wide:
    machine_type: n2-standard-32
    node_count_dynamic_max: 4
    bandwidth_tier: tier_1_enabled
    tags: [training]
    metadata: {motd: "${HOME} and %{this} stay text"}
    enable_shielded_vm: true
    shielded_instance_config: {enable_secure_boot: false}
    additional_networks:
      - subnetwork: second
        subnetwork_project: host-project
        nic_type: GVNIC
        queue_count: 4
        stack_type: IPV4_IPV6
        access_config: [{network_tier: STANDARD}]
        ipv6_access_config: [{network_tier: PREMIUM}]
        alias_ip_range: [{ip_cidr_range: /24, subnetwork_range_name: pods}]
  theirs: {instance_template: their-template, node_count_dynamic_max: 2}
nodeset_tpu:
  tpu: {node_type: v3-8, zone: us-central1-a, tf_version: 2.14.0, node_count_dynamic_max: 2}
partitions:
  batch: {partition_nodeset: [spot, gpu, wide, theirs]}
  tpu: {partition_nodeset_tpu: [tpu]}
