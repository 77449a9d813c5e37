resources:
  - crds/moves.yaml
  - crds/tenants.yaml
  - rbac.yaml
  - policy.yaml
  - state.yaml
  - deployment.yaml
  - service.yaml
