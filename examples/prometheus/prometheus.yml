# For a Prometheus on the controller. From another host, start the agent with --listen and name that address here.
rule_files: [alerts.yml]
scrape_configs:
  - job_name: slurmburst
    scrape_interval: 30s
    static_configs:
      - targets: ["127.0.0.1:9780"]
