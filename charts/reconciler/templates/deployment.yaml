{{- include "reconciler.guardState" . -}}
{{- $state := include "reconciler.state" . -}}
{{- $isMoving := ne $state (include "reconciler.previousState" . | default $state) -}}
apiVersion: apps/v1
kind: Deployment
{{ include "reconciler.metadata" (dict "root" . "annotations" (dict "reconciler/state" $state)) }}
spec:
  replicas: {{ int .Values.replicas }}
  {{- /* A stopping pod may use all of its grace, which is no failure of the rollout. */}}
  progressDeadlineSeconds: {{ add .Values.shutdownGraceSeconds 600 }}
  strategy:
    {{- /* Old and new pods may overlap only if they share their state. */}}
    {{- if and .Values.settings.database (not $isMoving) }}
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    {{- else }}
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "reconciler.selector" . | nindent 6 }}
  template:
    {{- include "reconciler.pod" (dict "root" .) | nindent 4 }}
