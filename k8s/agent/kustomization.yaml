# Optional: for clusters with no other source of pod-to-pod bytes. See docs/reference/agent.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac.yaml
  - daemonset.yaml
# The same image as the service's.
images:
  - name: rescheduler
    newName: rescheduler
    newTag: 0.3.0
