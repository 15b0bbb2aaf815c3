# Scrapes a daemon on this machine: prometheus --config.file=prometheus.yaml
global:
  scrape_interval: 15s
  evaluation_interval: 15s
  # For the links in alerts.
  external_labels:
    reconciler_url: http://127.0.0.1:8640
    # reconciler_docs: https://git.example.com/acme/reconciler/blob/main/docs

rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: reconciler
    static_configs:
      - targets: ["127.0.0.1:8640"]
