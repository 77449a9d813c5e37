apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds/moves.yaml
  - crds/tenants.yaml
  - rbac.yaml
  - rbac-moving.yaml
  - policy.yaml
  - config.yaml
  - state.yaml
  - deployment.yaml
  - service.yaml
  - webhook.yaml
# No image is published. Build the Dockerfile, push it, and name it here.
images:
  - name: rescheduler
    newName: rescheduler
    newTag: 0.3.0
