{{- with .Values.moveFromClaim -}}
apiVersion: batch/v1
kind: Job
{{ include "reconciler.metadata" (dict "root" $ "name" (include "reconciler.moveJob" $)) }}
spec:
  template:
    {{- include "reconciler.pod" (dict "root" $ "moveFrom" .) | nindent 4 }}
{{- end }}
