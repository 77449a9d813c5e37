apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: rescheduler
  namespace: kube-system
  labels:
    app.kubernetes.io/name: rescheduler
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rescheduler
  endpoints:
    - {port: metrics, interval: 30s}
