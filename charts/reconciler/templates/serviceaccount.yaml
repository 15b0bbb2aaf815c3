{{- if .Values.serviceAccount.create -}}
apiVersion: v1
kind: ServiceAccount
{{ include "reconciler.metadata" (dict "root" . "name" (include "reconciler.serviceAccount" .) "annotations" .Values.serviceAccount.annotations) }}
{{- end }}
