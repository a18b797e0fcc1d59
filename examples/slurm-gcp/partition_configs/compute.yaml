"enable_job_exclusive": true
"partition_conf":
  "Default": "YES"
  "ResumeTimeout": "300"
"partition_name": "compute"
"partition_nodeset":
- "compute"
"partition_nodeset_dyn": []
"partition_nodeset_tpu": []
