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
    metadata:
      labels:
        {{- merge (include "reconciler.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: reconciler
        {{- /* The daemon reloads all other settings, so a change to those interrupts nothing. */}}
        checksum/settings: {{ pick .Values.settings "concurrency" "workers" "database" | toJson | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "reconciler.serviceAccount" . | quote }}
      automountServiceAccountToken: {{ .Values.serviceAccount.automountToken }}
      {{- /* A Service named reconciler would fill the environment with RECONCILER_ variables. */}}
      enableServiceLinks: false
      {{- /* After the grace, the daemon ends what still runs and saves the state. */}}
      terminationGracePeriodSeconds: {{ add .Values.shutdownGraceSeconds 30 }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $field := list "imagePullSecrets" "initContainers" "nodeSelector" "tolerations" "affinity" "priorityClassName" "topologySpreadConstraints" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if and .Values.settings.database (not .Values.topologySpreadConstraints) }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "reconciler.selector" . | nindent 14 }}
      {{- end }}
      containers:
        - name: reconciler
          image: {{ include "reconciler.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run, --config, /etc/reconciler/reconciler.yaml]
          terminationMessagePolicy: FallbackToLogsOnError
          ports:
            - name: http
              containerPort: 8640
          {{- range $field := list "env" "envFrom" "resources" "securityContext" }}
          {{- with get $.Values $field }}
          {{- dict $field . | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
          {{- range $probe, $path := dict "startupProbe" "/healthz" "livenessProbe" "/healthz" "readinessProbe" "/readyz" }}
          {{- with get $.Values $probe }}
          {{ $probe }}:
            httpGet:
              path: {{ $path }}
              port: http
            {{- toYaml . | nindent 12 }}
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
            {{- toYaml . | nindent 12 }}
            {{- end }}
        {{- with .Values.extraContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
        - name: data
          {{- if .Values.settings.database }}
          emptyDir: {}
          {{- else }}
          persistentVolumeClaim:
            claimName: {{ include "reconciler.claim" . | quote }}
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
        {{- toYaml . | nindent 8 }}
        {{- end }}
