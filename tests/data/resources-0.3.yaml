# A Move with the values that release 0.3 added. This file is never to be edited.
apiVersion: rescheduler.io/v1alpha1
kind: Move
metadata: {name: db-1-r5w8c, namespace: default}
spec:
  pod: db-1
  podUID: old
  owner: {kind: StatefulSet, name: db, uid: owner}
  workload: StatefulSet/db
  from: a
  to: b
  method: member
  trigger: request
status:
  phase: Succeeded
  finishedAt: "2026-12-30T10:00:09.000Z"
