# Optional: for the Prometheus Operator, and Grafana's dashboard sidecar. See docs/reference/metrics.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - service-monitor.yaml
  - agent-monitor.yaml
  - rules.yaml
configMapGenerator:
  - name: rescheduler-dashboard
    namespace: kube-system
    files: [rescheduler.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels:
        app.kubernetes.io/name: rescheduler
        grafana_dashboard: "1"
# If your Prometheus selects monitors and rules by a label, as kube-prometheus-stack's does:
# labels:
#   - pairs: {release: kube-prometheus-stack}
