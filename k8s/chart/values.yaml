# See docs/tasks/install.md, which also says what each platform needs.

# Where the objects go, whatever the release's namespace. It must exist, and its pods never move.
namespace: kube-system

# No image is published. Build the Dockerfile, push it, and name it here.
image:
  repository: rescheduler
  tag: "" # empty means the chart's appVersion
  digest: "" # as in sha256:…; it takes the place of the tag
  pullPolicy: "" # empty means Kubernetes' default
imagePullSecrets: [] # as in {name: registry-login}

# Only observe: no webhook, and an account that can write nothing but its Lease.
readOnly: false

# The service's config. config/default.yaml lists every key. A change needs no restart.
# With scope.namespaces, the account can change pods in those namespaces alone. They must exist.
config:
  mode: auto

# For an API server that cannot reach pods' own addresses. Both ports must then be free on the nodes.
hostNetwork: false
webhookPort: 8443
metricsPort: 8080

replicas: 2
# As in ../deployment.yaml.
resources:
  requests: {cpu: 100m, memory: 896Mi}
  limits: {memory: 1280Mi}
priorityClassName: system-cluster-critical
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}
# For a proxy's address, or for the files that the config's `prometheus` section names.
env: []
volumes: []
volumeMounts: []

# Counts the bytes between pods, for clusters with no other source. See docs/reference/agent.md.
agent:
  enabled: false
  args: [] # as in --max-series=5000
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 256Mi}
  priorityClassName: ""
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
    - operator: Exists

monitoring:
  annotations: true # prometheus.io/scrape and prometheus.io/port on the pods
  serviceMonitor: false # with a PodMonitor for the agent; needs the Prometheus Operator
  rules: false # a PrometheusRule; needs the Prometheus Operator
  dashboard: false # a ConfigMap for Grafana's sidecar
  labels: {} # on those objects, as in {release: kube-prometheus-stack}

crds:
  install: true
  keep: true # on uninstalling; deleting them deletes every Tenant and Move
