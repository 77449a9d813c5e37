# The service fills in caBundle. Deleting this object stops all evictions.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: rescheduler
  labels:
    app.kubernetes.io/name: rescheduler
webhooks:
  - name: steer.rescheduler.io
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: rescheduler, namespace: kube-system, path: /mutate}
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 2
    rules:
      # Evictions are let through, unless the config has drain.assist.
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods, pods/eviction]
      # A dry-run Move proves that the API server calls us, before anything is evicted.
      - apiGroups: [rescheduler.io]
        apiVersions: [v1alpha1]
        operations: [CREATE]
        resources: [moves]
    matchConditions:
      - name: pod-or-probe
        expression: request.resource.resource == 'pods' || request.dryRun
      # No namespaceSelector: AKS writes to that field, and a server-side apply would conflict.
      - name: outside-our-namespaces
        expression: "!(request.namespace in ['kube-system'])"
    objectSelector:
      matchExpressions:
        - {key: app.kubernetes.io/name, operator: NotIn, values: [rescheduler]}
