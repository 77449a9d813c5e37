apiVersion: v1
kind: ConfigMap
metadata:
  name: rescheduler
  namespace: kube-system
  labels:
    app.kubernetes.io/name: rescheduler
data:
  config.yaml: |
    {{- toYaml (.Values.config | default dict) | nindent 4 }}
