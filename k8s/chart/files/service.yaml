apiVersion: v1
kind: Service
metadata:
  name: rescheduler
  namespace: kube-system
  labels:
    app.kubernetes.io/name: rescheduler
spec:
  selector:
    app.kubernetes.io/name: rescheduler
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: metrics, port: 8080, targetPort: metrics}
