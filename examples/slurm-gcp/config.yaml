# A folder in slurm-gcp's layout, written the way Terraform writes it.
"bucket_path": "gs://demo-slurm/hpc-files"
"cloud_parameters":
  "no_comma_params": false
  "private_data": []
  "resume_rate": 0
  "resume_timeout": 420
  "scheduler_parameters": null
  "suspend_timeout": null
  "topology_plugin": null
  "tree_width": null
"cloudsql_secret": null
"enable_bigquery_load": false
"enable_slurm_gcp_plugins": false
"endpoint_versions":
  "compute": "beta"
"extra_logging_flags": {}
"hybrid": false
"login_startup_scripts_timeout": 300
"munge_mount": null
"network_storage":
- "fs_type": "nfs"
  "local_mount": "/home"
  "mount_options": ""
  "remote_mount": "/home"
  "server_ip": "$controller"
"project": "demo"
"slurm_bin_dir": null
"slurm_cluster_name": "hpc"
"slurm_conf_tpl": |
  include cloud.conf
"slurm_control_host": null
