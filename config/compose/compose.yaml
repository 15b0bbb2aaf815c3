# The example stack, with Prometheus and Grafana:
#
#   docker compose --file config/compose/compose.yaml up --build
#
# Ports are published on loopback only, since Prometheus and Grafana ask for no password here.
name: reconciler

services:
  reconciler:
    build: ../..
    command: [run, /stack]
    ports: ["127.0.0.1:8640:8640"]
    volumes:
      - ../stack:/stack:ro
      - state:/var/lib/reconciler
    read_only: true
    tmpfs:
      - /tmp:exec
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # The daemon's grace of 60 s, and time to save the state after it.
    stop_grace_period: 90s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/reconciler.json
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/reconciler.yaml:ro
      - ../monitoring/dashboard.json:/etc/dashboards/reconciler.json:ro
    restart: unless-stopped

volumes:
  state:
  prometheus:
