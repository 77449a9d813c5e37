apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: rescheduler-agent
  namespace: kube-system
  labels:
    app.kubernetes.io/name: rescheduler-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rescheduler-agent
  podMetricsEndpoints:
    - {port: metrics, interval: 30s}
