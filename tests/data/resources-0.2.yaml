# A Move with every field that release 0.2 added. This file is never to be edited.
apiVersion: rescheduler.io/v1alpha1
kind: Move
metadata: {name: web-q9z4n, namespace: default}
spec:
  pod: web-5d4f8c7b9f-old
  podUID: old
  owner: {kind: ReplicaSet, name: web-5d4f8c7b9f, uid: owner}
  workload: Deployment/web
  from: a
  to: b
  tier: must
  trigger: make-room
  roomFor: waiting
status:
  phase: Failed
  finishedAt: "2026-12-20T10:00:09.000Z"
  blame: node
  traffic: {before: 5000000, predictedGain: 4000000, measuredGain: 3900000,
    predictedZoneGain: 3000000, measuredZoneGain: 2900000, originZone: zone-a}
