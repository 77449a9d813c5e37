# Every field of a Tenant's spec and of a Move in release 0.1. This file is never to be edited.
apiVersion: rescheduler.io/v1alpha1
kind: Tenant
metadata: {name: shop}
spec:
  namespaces: [shop]
  namespaceSelector:
    matchLabels: {team: shop}
    matchExpressions: [{key: stage, operator: In, values: [live]}]
  share: 2.5
  priority: 10
  weights: {cpu: 1, memory: 2, qos: 3, priority: 4, fairness: 5, storage: 6, quota: 7, rbac: 8,
    networkPolicy: 9, isolation: 10}
  budget: {concurrent: 2, perHour: 20}
  nodePool:
    matchLabels: {pool: shop}
  mode: approve
  steerNewPods: true
---
apiVersion: rescheduler.io/v1alpha1
kind: Move
metadata: {name: web-x7k2p, namespace: default}
spec:
  pod: web-5d4f8c7b9f-old
  podUID: old
  owner: {kind: ReplicaSet, name: web-5d4f8c7b9f, uid: owner}
  workload: Deployment/web
  from: a
  to: b
  method: surge
  steering: required
  tenant: shop
  gain: 12.5
  reason: evens out CPU (81% against 0%)
  approved: true
  grouped: true
status:
  phase: Missed
  message: its replacement landed on c; rolled back
  startedAt: "2026-12-01T10:00:00.000Z"
  finishedAt: "2026-12-01T10:00:09.000Z"
  replicas: 2
  revision: "3"
  siblings: [sibling]
  replacement: web-5d4f8c7b9f-new
  replacementUID: new
  landedOn: c
  outcome: Missed
  disrupted: true
  misses: 1
  traffic: {before: 5000000, predictedGain: 4000000, measuredGain: 3900000}
