{{- $persistence := .Values.persistence -}}
{{- if not (or .Values.settings.database $persistence.existingClaim) -}}
{{- /* Argo CD and Flux delete by their own rules when they apply rendered manifests. */ -}}
{{- $keep := dict
  "helm.sh/resource-policy" "keep"
  "argocd.argoproj.io/sync-options" "Prune=false,Delete=false"
  "kustomize.toolkit.fluxcd.io/prune" "disabled" -}}
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "reconciler.metadata" (dict "root" . "annotations" (merge $keep ($persistence.annotations | default dict))) }}
spec:
  accessModes: [{{ $persistence.accessMode }}]
  {{- with $persistence.storageClass }}
  storageClassName: {{ eq . "-" | ternary "" . | quote }}
  {{- end }}
  resources:
    requests:
      storage: {{ $persistence.size }}
{{- end }}
