{{/* Takes `root`. With `moveFrom`, a claim, it is the pod that moves that claim's state. */}}
{{- define "reconciler.pod" -}}
{{- $moveFrom := .moveFrom -}}
{{- $values := .root.Values -}}
{{- with .root -}}
metadata:
  labels:
    {{- merge (include "reconciler.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 4 }}
  annotations:
    kubectl.kubernetes.io/default-container: reconciler
    {{- /* The daemon reloads all other settings, so a change to those interrupts nothing. */}}
    checksum/settings: {{ pick .Values.settings "concurrency" "workers" "database" | toJson | sha256sum | quote }}
    {{- with .Values.podAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  restartPolicy: {{ if $moveFrom }}Never{{ else }}Always{{ end }}
  serviceAccountName: {{ include "reconciler.serviceAccount" . | quote }}
  automountServiceAccountToken: {{ .Values.serviceAccount.automountToken }}
  {{- /* A Service named reconciler would fill the environment with RECONCILER_ variables. */}}
  enableServiceLinks: false
  {{- /* After the grace, the daemon ends what still runs and saves the state. */}}
  terminationGracePeriodSeconds: {{ add .Values.shutdownGraceSeconds 30 }}
  securityContext:
    {{- toYaml .Values.podSecurityContext | nindent 4 }}
  {{- range $field := list "imagePullSecrets" "initContainers" "nodeSelector" "tolerations" "affinity" "priorityClassName" "topologySpreadConstraints" }}
  {{- with get $values $field }}
  {{- dict $field . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- if and .Values.settings.database (not .Values.topologySpreadConstraints) }}
  topologySpreadConstraints:
    - topologyKey: kubernetes.io/hostname
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "reconciler.selector" . | nindent 10 }}
  {{- end }}
  containers:
    - name: reconciler
      image: {{ include "reconciler.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      args: [{{ if $moveFrom }}move-to-database{{ else }}run{{ end }}, --config, /etc/reconciler/reconciler.yaml]
      terminationMessagePolicy: FallbackToLogsOnError
      {{- range $field := list "env" "envFrom" "resources" "securityContext" }}
      {{- with get $values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not $moveFrom }}
      ports:
        - name: http
          containerPort: 8640
      {{- range $probe, $path := dict "startupProbe" "/healthz" "livenessProbe" "/healthz" "readinessProbe" "/readyz" }}
      {{- with get $values $probe }}
      {{ $probe }}:
        httpGet:
          path: {{ $path }}
          port: http
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- end }}
      volumeMounts:
        - name: data
          mountPath: {{ include "reconciler.dataDir" . }}
        - name: settings
          mountPath: /etc/reconciler
          readOnly: true
        - name: tmp
          mountPath: /tmp
        - name: home
          mountPath: /home/reconciler
        {{- range $index, $name := .Values.secrets }}
        - name: secret-{{ $index }}
          mountPath: /run/secrets/{{ $name }}
          readOnly: true
        {{- end }}
        {{- with .Values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- with .Values.extraContainers }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  volumes:
    - name: data
      {{- if and .Values.settings.database (not $moveFrom) }}
      emptyDir: {}
      {{- else }}
      persistentVolumeClaim:
        claimName: {{ $moveFrom | default (include "reconciler.claim" .) | quote }}
      {{- end }}
    - name: settings
      configMap:
        name: {{ include "reconciler.fullname" . }}
    - name: tmp
      emptyDir: {}
    - name: home
      emptyDir: {}
    {{- range $index, $name := .Values.secrets }}
    - name: secret-{{ $index }}
      secret:
        secretName: {{ quote $name }}
        defaultMode: 288 # 0440
    {{- end }}
    {{- with .Values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}
{{- end -}}
