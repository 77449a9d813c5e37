apiVersion: v1
kind: ConfigMap
metadata:
  name: rescheduler
  namespace: kube-system
data:
  # config/default.yaml lists every key. An edit takes effect within seconds.
  config.yaml: |
    mode: auto
---
# The service fills the next three. They ship empty so that its rights can be limited to their names.
apiVersion: v1
kind: ConfigMap
metadata:
  name: rescheduler-plan
  namespace: kube-system
---
apiVersion: v1
kind: Secret
metadata:
  name: rescheduler-webhook
  namespace: kube-system
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: rescheduler
  namespace: kube-system
