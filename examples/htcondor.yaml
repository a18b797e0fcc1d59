# Jobs run on the site's own HTCondor pool and on a grid CE, and on VMs once those nodes are taken.
slurm_cluster_name: lab
project: demo
region: us-central1

nodeset_condor:
  campus: # the pool of the controller's own schedd
    node_count_dynamic_max: 50
    processors: 4
    memory_mb: 8000
    slurmd_port: 17000
    extra_submit: |
      accounting_group = physics
      requirements = OpSysAndVer == "Debian12"
  grid:
    ce: ce.example.org
    use_local_schedd: false
    token_file: /etc/slurm/ce.token
    munge_key_file: /etc/slurm/pilot-munge.key
    node_count_dynamic_max: 200
    processors: 8
    max_wait_seconds: 900
    slurmd_port: 18000
    pilot_environment:
      PATH: /cvmfs/lab.example.org/slurm/sbin:/usr/sbin:/usr/bin:/bin
      SLURM_CONF: /cvmfs/lab.example.org/slurm/etc/slurm.conf # a private munged cannot fetch it

nodeset:
  cpu:
    machine_type: n2-standard-4
    node_count_dynamic_max: 100

partitions:
  batch:
    partition_nodeset_condor: [campus]
    partition_nodeset: [cpu]
    partition_conf: { Default: YES }
  grid:
    partition_nodeset_condor: [grid]
