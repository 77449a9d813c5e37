# The service fills these five. They ship empty so that its rights can be limited to their names.
# Argo CD applies no Lease, so the service creates that one if it is missing.
apiVersion: v1
kind: ConfigMap
metadata:
  name: rescheduler-plan
  namespace: kube-system
  labels:
    app.kubernetes.io/name: rescheduler
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: rescheduler-history
  namespace: kube-system
  labels:
    app.kubernetes.io/name: rescheduler
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: rescheduler-profiles
  namespace: kube-system
  labels:
    app.kubernetes.io/name: rescheduler
---
apiVersion: v1
kind: Secret
metadata:
  name: rescheduler-webhook
  namespace: kube-system
  labels:
    app.kubernetes.io/name: rescheduler
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: rescheduler
  namespace: kube-system
  labels:
    app.kubernetes.io/name: rescheduler
