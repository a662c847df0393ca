# One image serves the operator, the webhook and the modules.
image:
  repository: headrace
  tag: ""  # the chart's appVersion if empty
  pullPolicy: IfNotPresent
  pullSecrets: []  # names of Secrets, in the release's namespace and in each graph's

# The namespaces to serve, which must exist. Empty means all.
watchNamespaces: []

crds:
  install: true  # false for a second release, or when crds/ is applied by other means

userRoles:
  create: true  # the ClusterRoles headrace-appadmin and headrace-viewer

operator:
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}

webhook:
  enabled: true
  replicas: 2
  failurePolicy: Fail
  timeoutSeconds: 10
  certManager:
    enabled: false  # otherwise the operator issues and renews the certificate
    issuerRef: {}  # a self-signed Issuer is made if empty
  resources:
    requests: {cpu: 20m, memory: 96Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}

modules:
  pods: {}  # defaults for each graph's spec.pods
  fsGroup: 65532  # 0 leaves it to the platform, as OpenShift requires
  cleanupSeconds: 90  # how long a deleted graph tries to drop its slot

uninstall:
  releaseGraphs: true  # remove the finalizers afterwards, so that deleting a graph cannot hang

networkPolicy:
  enabled: false
  moduleNamespaces: []  # where graphs run; watchNamespaces if empty
  metricsFrom:  # who may scrape
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

monitoring:
  labels: {}  # by which Prometheus picks up the PodMonitor and the rules
  podMonitor:
    enabled: false
    interval: 30s
  alerts:
    enabled: false
    lagSeconds: 300
    retainedWalPercent: 70
    retentionPercent: 70
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
