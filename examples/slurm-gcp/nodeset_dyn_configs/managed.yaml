"nodeset_feature": "mig"
"nodeset_name": "managed"
