apiVersion: v1
kind: ConfigMap
metadata:
  name: rescheduler
  namespace: kube-system
  labels:
    app.kubernetes.io/name: rescheduler
data:
  # config/default.yaml lists every key. An edit takes effect within seconds.
  config.yaml: |
    mode: observe
