image:
  # A controller's image is <registry>/<controller>:<tag>.
  registry: localhost/trimtab
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace.
  pullSecrets: []

# A ConfigMap that Grafana's sidecar loads.
dashboard:
  enabled: false

monitoring:
  # Labels for each PodMonitor and PrometheusRule. kube-prometheus-stack needs `release: <the name of its release>`.
  labels: {}

# Puts workloads to sleep on a schedule. Every controller takes the values that are shown for this one.
downscaler:
  enabled: false
  # Pins the image, as sha256:… A node does not pull a tag again that it already has, so set this if you reuse tags.
  imageDigest: ""
  # Flags to add. The last of a repeated flag counts.
  extraArgs: []
  extraEnv: []
  # The next ones replace what the manifests set. Left out, the manifests' values apply.
  # replicas: 2
  # priorityClassName: system-cluster-critical
  resources: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  podLabels: {}
  podAnnotations: {}
  serviceAccount:
    annotations: {}
  components:
    # The rights for every kind that can sleep, for --include-resources.
    all-kinds: false
    # Keeps a workload that is created during its downtime from starting pods.
    webhook: false
    # A PodMonitor and alerts. They need the Prometheus Operator's CRDs.
    monitoring: false

# Keeps PodDisruptionBudgets from policies.
pdb-operator:
  enabled: false
  components:
    # A PodMonitor and alerts. They need the Prometheus Operator's CRDs.
    monitoring: false

# Applies VPA recommendations, in place of the VPA's updater.
vpa-updater-gate:
  enabled: false
  components:
    # A PodMonitor and alerts. They need the Prometheus Operator's CRDs.
    monitoring: false

# Proves new CPU and memory values on live pods.
resource-canary:
  enabled: false
  components:
    # A PodMonitor and alerts. They need the Prometheus Operator's CRDs.
    monitoring: false

# Adds and removes nodes by measured usage.
nodepool-autoscaler:
  enabled: false
  components:
    # The rights for pools whose MachineDeployments are in this cluster.
    cluster-api: false
    # Reports how full each data disk is. The namespace must allow privileged pods.
    disk-monitor: false
    # Grows the claims that ask for it.
    storage-autoresize: false
    # A PodMonitor and alerts. They need the Prometheus Operator's CRDs.
    monitoring: false
