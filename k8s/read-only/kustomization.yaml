# An installation that only observes. It has no webhook, and its account can write only its Lease.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  # kustomize cannot read the folder above, so this takes the copies that `make chart` generates.
  - ../chart/files
  - config.yaml
# With no webhook to serve, a second replica would only wait.
replicas:
  - {name: rescheduler, count: 1}
# A replica reads its rights as it starts, so a later `kubectl apply -k k8s` must replace it.
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/metadata/annotations/rescheduler.io~1read-only, value: "true"}
# No image is published. Build the Dockerfile, push it, and name it here.
images:
  - name: rescheduler
    newName: rescheduler
    newTag: 0.3.0
