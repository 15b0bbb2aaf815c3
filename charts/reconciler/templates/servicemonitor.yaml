{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "reconciler.metadata" (dict "root" . "labels" .Values.serviceMonitor.labels) }}
spec:
  {{- /* The job is then `reconciler`, whatever the release's name, as the alerts expect. */}}
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "reconciler.selector" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
