global:
  scrape_interval: 15s
  evaluation_interval: 15s
  # For the links in alerts.
  external_labels:
    reconciler_url: http://127.0.0.1:8640

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: reconciler
    static_configs:
      - targets: ["reconciler:8640"]
