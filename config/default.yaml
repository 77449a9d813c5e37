# Every key with its default. Your own config needs only the keys that you change.
# Durations are written as in 90s or 1h30m. Costs and gains are in moves at the default price.

# auto: move pods. approve: each move waits for a person. observe: plan and report, touch nothing.
mode: auto
# The time between cycles. A cycle also runs early when a node joins or changes.
interval: 60s
# spread: even out load. pack: lower the bill, by emptying nodes for an autoscaler to remove.
objective: spread
# How a replacement reaches its node. nominated: exact, and leaves nothing binding in the pod.
# required: exact, but the affinity stays in the pod. preferred: a hint, weak above 100 nodes.
steering: nominated
# Start the replacement before evicting the pod, wherever its owner allows two copies.
surge: true
# Rollouts inherit their pods' nodes, and scaling follows the plan.
keepPlacement: true
# Younger pods stay.
minPodAge: 5m
# Workloads with fewer replicas stay.
minReplicas: 1
# PromQL expressions. While one finds a series, no move starts in that series' `namespace`, or
# anywhere if it has none. One that cannot be answered pauses everywhere.
pauseWhen: []
# The price of a plain pod's move: the fall in the cluster cost that it must exceed. A pod that is
# harder to replace costs up to ten times that. Raise it for fewer moves.
movePrice: 1.0
# Scales the cost of uneven load, pod slots included. 0 ignores load.
balance: 1.0

# What makes a node better for a pod; see docs/reference/cost.md. Only the ratios count.
weights:
  cpu: 0.15 # more CPU stays free
  memory: 0.15 # more memory stays free
  qos: 0.12 # its limits are less overcommitted
  priority: 0.12 # the pod stands further from preemption
  fairness: 0.12 # the pod's tenant holds less of it beyond its entitlement
  storage: 0.10 # more ephemeral storage and volume attachments stay free
  quota: 0.08 # less of it is held by other tenants that no quota bounds
  rbac: 0.08 # fewer other tenants' pods have powerful service accounts
  networkPolicy: 0.08 # fewer other tenants' pods can reach the pod
  isolation: 0.07 # it is in the tenant's pool, and free of other tenants' host storage

# The pods that may move. Those outside still count as load.
scope:
  namespaces: [] # empty means all
  excludeNamespaces: []
  # Label selectors, as in Kubernetes. An empty one selects everything.
  namespaceSelector:
    matchLabels:
    matchExpressions: [] # as in {key: team, operator: In, values: [shop]}
  podSelector:
    matchLabels:
    matchExpressions: []
  # Pods move only from and to these nodes.
  nodeSelector:
    matchLabels:
    matchExpressions: []
  # Further schedulers that filter nodes as the stock one does. GKE's is known.
  schedulerNames: []
  # Further taints that ask no running pod to leave, as in [example.com/patching, team=*].
  ignoreTaints: []

allow:
  # Which declared emptyDirs a move may lose. scratch: those at /tmp, /run and the like, and those
  # that only init containers write. replicated: all of a workload with two or more interchangeable
  # replicas. Or always, or never.
  emptyDir: scratch
  # If set, it decides for every local volume. true: pods move, and their data stays behind.
  # false: any emptyDir, hostPath or local volume holds its pod.
  localStorage:
  persistentVolumes: true # move pods that have a PersistentVolumeClaim, within its reach
  statefulSets: false # move the followers of StatefulSets and of CloudNativePG's Clusters
  gathering: false # let a workload's replicas stack, and gather on one node or in one zone
  breakingPreferences: false # let packing trade a pod's declared preferences for a node

# What nodes cost and who removes them; see docs/tasks/node-bill.md.
nodes:
  # The price of an hour by instance type, as in {m6i.large: {onDemand: 0.096, spot: 0.04}}. A node's
  # annotation rescheduler.io/hourly-price wins over it, and it wins over Prometheus.
  prices: {}
  # The share of each node's CPU and memory that packing leaves free, as in 10%.
  headroom: 0
  # The nodes that an autoscaler owns: auto, all, none, or their labels as in {pool: [web, batch]}.
  autoscaled: auto
  # How long an autoscaler takes to remove a node that it does not need. We wait three times as long.
  removalDelay: 10m

budgets:
  # Moves under way at once: a count, or a percentage of the pods in question, rounded up.
  concurrent: 10
  perNode: 2 # leaving and arriving together
  perNamespace: 5
  perWorkload: 1
  # Moves started in the last hour.
  perHour: 200
  # A workload's rest after each move.
  cooldown: 60s
  # When moves may start, as in {schedule: "0 22 * * 1-5", duration: 6h}. Empty means always.
  windows: []
  timeZone: UTC # of the windows
  # A workload's wait after a missed move. It doubles with each miss in a row.
  backoff:
    first: 5m
    longest: 6h
  # So many misses among the last moves halt a tenant's moves, and misses of so many tenants halt
  # all. After the pause, one trial must succeed.
  breaker:
    misses: 3
    ofLast: 10
    pause: 15m

moves:
  timeout: 5m # for a replacement to be Ready, besides what its startup probe allows
  soak: 5s # the wait after it is Available, before the old pod is evicted
  probation: 30s # the least such wait on a node where no pod has yet been Ready for that long
  proposalLifetime: 1h # a Move that has not started expires after this
  retention: 24h # how long finished Moves are kept; longer if a budget still needs them

drain:
  # Hold another tool's eviction from a cordoned node, if it would do harm, while the pod surges.
  assist: false

# Further reasons to move a pod; see docs/reference/triggers.md. 0 turns one off.
triggers:
  restarts: 0 # a pod that crash-loops with so many restarts, unlike its siblings, tries another node
  maxPodAge: 0s # older pods are renewed by surge
  nodePressure: false # a pod leaves a node that is short of memory, disk or process IDs
  failedPods: 0s # pods that have been Failed for so long are removed

# The deeper search, for moves that pay only together, as when one makes room for a repair.
search:
  effort: 1.0 # scales its work; 0 turns it off
  seed: 0 # the same seed gives the same plan
  horizon: 100 # the most moves of a long plan that the service carries across cycles

traffic:
  # Traffic against the ten criteria: 0 ignores traffic, and 1 ignores the criteria.
  weight: 0.5
  # Taking this rate off the network, within one zone, pays for a plain pod's move at the
  # default movePrice.
  worthAMove: 5MB/s
  # What a byte costs for going to another node, zone or region. The same node is free.
  costs:
    node: 1.0
    zone: 4.0
    region: 8.0
  # No move loads a server replica past this multiple of its even share, except for a constraint
  # or a preference, and pods move to bring a zone-routed Service within it. 0 turns both off.
  maxServerLoad: 2.0
  # The price of a GB across zones. Above 0, plans and metrics show money.
  pricePerGB: 0
  # How a Service really routes, where we misjudge it: plain, zone or node, as in {shop/api: zone}.
  routing: {}
  # What routes a client's calls, by namespace/workload, namespace or "*", as in {"*": no-hints}.
  dataPlanes: {}
  # The zone of each end outside the cluster, as in {db.example.com: eu-west-1a}.
  external: {}
  # auto, agent, istio, linkerd, beyla, caretta, netobserv, retina, custom or none.
  source: auto
  # Rates are means over this time.
  window: 30m
  # With data older than this, pods that are known to talk stay.
  staleAfter: 5m
  # For `source: custom`: PromQL for bytes per second, and the labels that name the two ends.
  query: ""
  labels:
    sourceNamespace: source_namespace
    source: source
    destinationNamespace: destination_namespace
    destination: destination

# Use over time.
load:
  # Profiles take each part of the day at its highest over this time. 0 reads no history.
  history: 7d
  # A node that uses more of its CPU or memory is hot.
  hot: 80%

# Where traffic and measured use are read.
prometheus:
  url: "" # empty means no Prometheus; it may have a path prefix
  timeout: 30s
  bearerTokenFile: ""
  username: "" # for basic auth, with passwordFile
  passwordFile: ""
  caFile: "" # a private CA
  headers: {} # as in {X-Scope-OrgID: shop}
  matchers: {} # picks this cluster in a store that holds several, as in {cluster: prod}
