{{/* The daemon's settings file: the values, and what has to agree with the pod. */}}
{{- define "reconciler.settings" -}}
{{- $settings := deepCopy .Values.settings -}}
{{- range $setting, $value := dict "listen" "service.port" "shutdown_grace" "shutdownGraceSeconds" -}}
{{- if hasKey $settings $setting -}}
{{- fail (printf "settings.%s is set by the chart. Use %s." $setting $value) -}}
{{- end -}}
{{- end -}}
{{- $_ := set $settings "listen" "0.0.0.0:8640" -}}
{{- $_ = set $settings "data_dir" (include "reconciler.dataDir" .) -}}
{{- $_ = set $settings "shutdown_grace" (printf "%ds" (int .Values.shutdownGraceSeconds)) -}}

{{- $ingress := .Values.ingress -}}
{{- if and $ingress.enabled (has "/" $ingress.paths) (not $settings.public_url) -}}
{{- $_ = set $settings "public_url" (printf "%s://%s" (empty $ingress.tlsSecret | ternary "http" "https") $ingress.host) -}}
{{- end -}}

{{- /* A writable directory would otherwise hold its own state, off the data volume. */ -}}
{{- range $settings.sources -}}
{{- if .directory }}{{ $_ = set . "in_place" false }}{{ end -}}
{{- end -}}
{{- toYaml $settings -}}
{{- end -}}
