image:
  # Build the Dockerfile, push it to your registry, and name it here.
  repository: reconciler
  # By default, the chart's appVersion. A digest wins over a tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The daemon's settings file, which it reloads without a restart. The chart sets `listen`,
# `data_dir` and `shutdown_grace`. With `database`, the state is in PostgreSQL and no volume is kept.
settings:
  sources: {}
  stacks: []

# More files beside the settings, by name, such as known_hosts. They go into a ConfigMap.
files: {}

# Names of existing Secrets. Each key becomes the file /run/secrets/NAME/KEY.
secrets: []
# As in a container's spec.
env: []
envFrom: []

# More than one needs `settings.database`.
replicas: 1

# The volume that holds the state when there is no database. An uninstall keeps it.
persistence:
  existingClaim: ""
  size: 10Gi
  # By default, the cluster's default class. "-" asks for a volume with no class.
  storageClass: ""
  accessMode: ReadWriteOnce
  annotations: {}

# Runs a Job that moves this claim's state into `settings.database`. Needs `replicas: 0`.
moveFromClaim: ""
# An upgrade that looks for the state in a new place is refused. If you have moved it there
# yourself, name that place: `database`, or `claim/NAME`.
stateMovedTo: ""

# How long running operations get to end when a pod is stopped. Kubernetes waits 30 s longer.
shutdownGraceSeconds: 600

# There is no memory limit, since a kill in the middle of an apply costs more than the memory.
# The request covers the daemon and the default `plugin_memory` of 1 GB. Raise the two together.
# With those, 100 stacks on the AWS plugin peak at about 1,100 MB.
# A preview of a pull request may use up to 2 GiB more while it runs.
resources:
  requests:
    cpu: 250m
    memory: 1536Mi

serviceAccount:
  create: true
  # By default, the release's full name.
  name: ""
  # For a cloud identity, such as eks.amazonaws.com/role-arn or iam.gke.io/gcp-service-account.
  annotations: {}
  # Needed only by stacks that call this cluster's API.
  automountToken: false

# Previews confine themselves under these settings, on nodes with Linux 6.12 or later.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  # Otherwise each start would open the state's 0600 files to the group.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

startupProbe:
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 150
readinessProbe:
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 3
livenessProbe:
  periodSeconds: 20
  timeoutSeconds: 10
  failureThreshold: 6

service:
  type: ClusterIP
  port: 8640
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  # /metrics needs no token. [/webhooks] exposes nothing but the webhooks.
  paths: [/]
  # The Secret with the host's certificate.
  tlsSecret: ""
  annotations: {}

networkPolicy:
  enabled: false
  # Peers that may connect. With none, nobody may.
  from: []
  # Egress rules, to which DNS is added. With none, egress is left open.
  # Previews of pull requests share the pod's network, so leave the cloud's metadata service out.
  egress: []

# The next two need the Prometheus operator's resource definitions.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
# By default, replicas prefer different nodes.
topologySpreadConstraints: []
priorityClassName: ""
initContainers: []
extraContainers: []
extraVolumes: []
extraVolumeMounts: []
