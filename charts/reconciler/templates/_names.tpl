{{/* The claim is named after this, so no value can change it. */}}
{{- define "reconciler.fullname" -}}
{{- if contains "reconciler" .Release.Name -}}
{{- .Release.Name -}}
{{- else -}}
{{- printf "%s-reconciler" .Release.Name | trunc 63 -}}
{{- end -}}
{{- end -}}

{{- define "reconciler.selector" -}}
app.kubernetes.io/name: reconciler
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "reconciler.labels" -}}
{{ include "reconciler.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* Takes `root`, and may take `name`, `labels` and `annotations`. */}}
{{- define "reconciler.metadata" -}}
metadata:
  name: {{ .name | default (include "reconciler.fullname" .root) | quote }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels:
    {{- merge (include "reconciler.labels" .root | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{- define "reconciler.serviceAccount" -}}
{{- $usual := .Values.serviceAccount.create | ternary (include "reconciler.fullname" .) "default" -}}
{{- .Values.serviceAccount.name | default $usual -}}
{{- end -}}

{{- define "reconciler.image" -}}
{{- $image := .Values.image -}}
{{- if $image.digest -}}
{{- $image.repository }}@{{ $image.digest -}}
{{- else -}}
{{- $image.repository }}:{{ $image.tag | default .Chart.AppVersion -}}
{{- end -}}
{{- end -}}
