"dws_flex":
  "enabled": false
  "max_run_duration": 604800
  "use_job_duration": false
"enable_maintenance_reservation": false
"enable_placement": false
"future_reservation": ""
"instance_properties": null
"instance_properties_json": "null"
"instance_template": "https://www.googleapis.com/compute/v1/projects/demo/global/instanceTemplates/hpc-compute"
"maintenance_interval": null
"network_storage": []
"node_conf": {}
"node_count_dynamic_max": 20
"node_count_static": 0
"nodeset_name": "compute"
"reservation_name": ""
"subnetwork": "https://www.googleapis.com/compute/v1/projects/demo/regions/europe-west4/subnetworks/hpc"
"zone_policy_allow": []
"zone_policy_deny":
- "europe-west4-c"
"zone_target_shape": "ANY_SINGLE_ZONE"
