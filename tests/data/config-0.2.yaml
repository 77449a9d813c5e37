# Every key that release 0.2 added, each away from its default. This file is never to be edited.
minReplicas: 2
scope:
  nodeSelector:
    matchLabels: {pool: general}
    matchExpressions: [{key: gpu, operator: DoesNotExist}]
  schedulerNames: [packer]
allow: {emptyDir: never, breakingPreferences: true}
nodes:
  prices:
    m7i.large: 0.1008
    m7i.xlarge: {onDemand: 0.2016, spot: 0.07}
  headroom: 10%
  autoscaled: pool=general,pool=batch
moves: {probation: 2m}
drain: {assist: true}
triggers: {restarts: 5, maxPodAge: 7d, nodePressure: true, failedPods: 1h}
traffic:
  routing: {shop/web: zone}
  dataPlanes: {shop: istio}
  external: {db.example.com: zone-a}
prometheus:
  matchers: {cluster: prod}
