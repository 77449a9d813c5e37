# Every key of release 0.1, each away from its default. This file is never to be edited.
mode: approve
interval: 90s
objective: pack
steering: required
surge: false
minPodAge: 10m
movePrice: 2
balance: 0.5
weights: {cpu: 1, memory: 2, qos: 3, priority: 4, fairness: 5, storage: 6, quota: 7, rbac: 8,
  networkPolicy: 9, isolation: 10}
scope:
  namespaces: [shop]
  excludeNamespaces: [databases]
  namespaceSelector:
    matchLabels: {team: shop}
    matchExpressions: [{key: stage, operator: In, values: [live]}]
  podSelector:
    matchLabels: {tier: web}
    matchExpressions: [{key: canary, operator: DoesNotExist}]
allow: {localStorage: true, statefulSets: true, gathering: true}
budgets:
  concurrent: 5%
  perNode: 3
  perNamespace: 4
  perWorkload: 25%
  perHour: 50
  cooldown: 5m
  windows: [{schedule: "0 22 * * 1-5", duration: 6h}]
  timeZone: Europe/Berlin
  backoff: {first: 1m, longest: 1h}
  breaker: {misses: 2, ofLast: 5, pause: 1h}
moves: {timeout: 10m, soak: 30s, proposalLifetime: 8h, retention: 7d}
search: {effort: 2, seed: 7, horizon: 50}
traffic:
  weight: 0.7
  worthAMove: 1MB/s
  costs: {node: 2, zone: 5, region: 9}
  maxServerLoad: 3
  pricePerGB: 0.02
  source: custom
  window: 1h
  staleAfter: 10m
  query: rate(flow_bytes_total[$window])
  labels: {sourceNamespace: src_ns, source: src, destinationNamespace: dst_ns, destination: dst}
prometheus:
  url: http://prometheus.monitoring:9090
  timeout: 10s
  bearerTokenFile: /secrets/token
  username: reader
  passwordFile: /secrets/password
  caFile: /secrets/ca.crt
  headers: {X-Scope-OrgID: shop}
