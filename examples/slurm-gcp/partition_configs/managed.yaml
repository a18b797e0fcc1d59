"partition_name": "managed"
"partition_nodeset": []
"partition_nodeset_dyn":
- "managed"
