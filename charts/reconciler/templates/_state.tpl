{{/* Where the state is, and the refusal of values that would lose it or split it. */}}

{{- define "reconciler.dataDir" -}}/var/lib/reconciler{{- end -}}

{{- define "reconciler.claim" -}}
{{- .Values.persistence.existingClaim | default (include "reconciler.fullname" .) -}}
{{- end -}}

{{- define "reconciler.state" -}}
{{- if .Values.moveFromClaim -}}claim/{{ .Values.moveFromClaim -}}
{{- else if .Values.settings.database -}}database
{{- else -}}claim/{{ include "reconciler.claim" . -}}
{{- end -}}
{{- end -}}

{{- define "reconciler.moveJob" -}}
{{- include "reconciler.fullname" . | trunc 58 }}-move
{{- end -}}

{{/* By what the cluster holds: the running release, or the claim that an uninstall kept. */}}
{{- define "reconciler.previousState" -}}
{{- $name := include "reconciler.fullname" . -}}
{{- with lookup "apps/v1" "Deployment" .Release.Namespace $name -}}
{{- dig "metadata" "annotations" "reconciler/state" "" . -}}
{{- else -}}
{{- if lookup "v1" "PersistentVolumeClaim" .Release.Namespace $name }}claim/{{ $name }}{{ end -}}
{{- end -}}
{{- end -}}

{{- define "reconciler.guardState" -}}
{{- $values := .Values -}}
{{- $dataDir := include "reconciler.dataDir" . -}}

{{- if and (gt (int $values.replicas) 1) (not $values.settings.database) -}}
{{- fail "More than one replica needs settings.database. Without it each daemon would keep its own state, and create everything again." -}}
{{- end -}}

{{- if and $values.settings.database $values.persistence.existingClaim -}}
{{- fail "persistence.existingClaim is not used with settings.database. Move the claim's state into the database, and unset it." -}}
{{- end -}}

{{- if and $values.moveFromClaim (or (not $values.settings.database) (int $values.replicas)) -}}
{{- fail "moveFromClaim needs settings.database, and replicas=0 so that no daemon runs meanwhile." -}}
{{- end -}}

{{- $move := lookup "batch/v1" "Job" .Release.Namespace (include "reconciler.moveJob" .) -}}
{{- $movedTo := dig "status" "succeeded" 0 $move | empty | ternary "" "database" -}}
{{- $now := include "reconciler.state" . -}}
{{- $before := include "reconciler.previousState" . | default $now -}}
{{- if and (ne $before $now) (not (has $now (list $values.stateMovedTo $movedTo))) -}}
{{- fail (printf "The state is in %s, and these values look for it in %s, so everything would be created again. Set replicas=0 and move the state: into a database with moveFromClaim, whose Job has to succeed, or yourself, followed by stateMovedTo=%s." $before $now $now) -}}
{{- end -}}

{{- if hasKey $values.settings "data_dir" -}}
{{- fail (printf "settings.data_dir cannot be set: the volume is at %s." $dataDir) -}}
{{- end -}}

{{- range $values.extraVolumeMounts -}}
{{- if hasPrefix (print $dataDir "/") (print (clean .mountPath) "/") -}}
{{- fail (printf "The mount at %s would hide the state. Choose a place outside %s." .mountPath $dataDir) -}}
{{- end -}}
{{- end -}}

{{- range $name, $source := $values.settings.sources -}}
{{- if $source.in_place -}}
{{- fail (printf "settings.sources.%s.in_place would keep the state in that directory, which may end with the pod. Unset it." $name) -}}
{{- end -}}
{{- end -}}
{{- end -}}
