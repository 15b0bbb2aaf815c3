{{- include "reconciler.guardState" . -}}
{{- $state := include "reconciler.state" . -}}
{{- $isMoving := ne $state (include "reconciler.previousState" . | default $state) -}}
{{- $running := lookup "apps/v1" "Deployment" .Release.Namespace (include "reconciler.fullname" .) -}}
{{- $image := include "reconciler.image" . -}}
{{- /* A tag that is pulled anew may be another release. So may any, where the cluster cannot be seen. */}}
{{- $isSameRelease := and
  (eq $image (dig "metadata" "annotations" "reconciler/image" "" $running))
  (or .Values.image.digest (ne .Values.image.pullPolicy "Always")) -}}
apiVersion: apps/v1
kind: Deployment
{{ include "reconciler.metadata" (dict "root" . "annotations" (dict "reconciler/state" $state "reconciler/image" $image)) }}
spec:
  replicas: {{ int .Values.replicas }}
  {{- /* A stopping pod may use all of its grace, which is no failure of the rollout. */}}
  progressDeadlineSeconds: {{ add .Values.shutdownGraceSeconds 600 }}
  strategy:
    {{- /* Old and new pods may overlap only if they share their state, and agree on its layout. */}}
    {{- if and .Values.settings.database $isSameRelease (not $isMoving) }}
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
