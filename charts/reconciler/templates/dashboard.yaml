{{- $dashboard := .Values.dashboard -}}
{{- if $dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
{{ include "reconciler.metadata" (dict "root" . "name" (print (include "reconciler.fullname" .) "-dashboard") "labels" $dashboard.labels "annotations" $dashboard.annotations) }}
data:
  reconciler.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
