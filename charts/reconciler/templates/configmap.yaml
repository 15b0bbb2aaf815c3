{{- if hasKey .Values.files "reconciler.yaml" }}
{{- fail "files cannot hold reconciler.yaml. Use settings." }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
{{ include "reconciler.metadata" (dict "root" .) }}
data:
  reconciler.yaml: |
    {{- include "reconciler.settings" . | nindent 4 }}
  {{- range $name, $text := .Values.files }}
  {{ quote $name }}: {{ toJson $text }}
  {{- end }}
