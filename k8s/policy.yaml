# The right to patch pods is close to cluster-admin. This holds our account to what a move needs.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: rescheduler
  labels:
    app.kubernetes.io/name: rescheduler
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods, pods/status]
  matchConditions:
    - name: our-account
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:rescheduler'
  variables:
    - {name: new, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
    - name: oldGates
      expression: variables.old.spec.?schedulingGates.orValue([])
    - name: newGates
      expression: variables.new.spec.?schedulingGates.orValue([])
    - name: gated
      expression: variables.oldGates.exists(g, g.name == 'rescheduler.io/gated')
    - name: oldLabels
      expression: variables.old.metadata.?labels.orValue({})
    - name: newLabels
      expression: variables.new.metadata.?labels.orValue({})
    # Each is a map before and after, and the keys of it that may differ.
    - name: parts
      expression: |-
        [
          [variables.old.spec, variables.new.spec,
            dyn(variables.gated ? ['schedulingGates', 'affinity'] : [])],
          [variables.old.status, variables.new.status,
            dyn(variables.gated ? ['nominatedNodeName'] : [])],
          [dyn(variables.oldLabels), dyn(variables.newLabels),
            dyn(['pod-template-hash', 'rescheduler.io/detached', 'rescheduler.io/gated'])],
          [dyn(variables.old.metadata.?annotations.orValue({})),
            dyn(variables.new.metadata.?annotations.orValue({})),
            dyn(['rescheduler.io/move', 'rescheduler.io/preferred',
              'controller.kubernetes.io/pod-deletion-cost'])]
        ]
  validations:
    - message: the rescheduler may change only its own marks, and the steering of a pod at its gate
      expression: |-
        variables.parts.all(p,
          p[0].all(k, k in p[2] || (k in p[1] && p[1][k] == p[0][k])) &&
          p[1].all(k, k in p[2] || k in p[0]))
    - message: the rescheduler may lift only its own scheduling gate
      expression: |-
        variables.oldGates.all(g,
          g.name == 'rescheduler.io/gated' || variables.newGates.exists(h, h.name == g.name))
    - message: the rescheduler may only put a pod's template hash aside and back
      expression: |-
        variables.oldLabels[?'pod-template-hash']
          .or(variables.oldLabels[?'rescheduler.io/detached']).orValue('') ==
        variables.newLabels[?'pod-template-hash']
          .or(variables.newLabels[?'rescheduler.io/detached']).orValue('')
    - message: the rescheduler may not change who owns a pod, or its finalizers
      expression: |-
        variables.old.metadata.?ownerReferences.orValue([]).map(o, [o.uid, o.kind, o.name]) ==
        variables.new.metadata.?ownerReferences.orValue([]).map(o, [o.uid, o.kind, o.name]) &&
        variables.old.metadata.?finalizers.orValue([]) ==
        variables.new.metadata.?finalizers.orValue([])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: rescheduler
  labels:
    app.kubernetes.io/name: rescheduler
spec:
  policyName: rescheduler
  validationActions: [Deny]
---
# Wider rules would let the webhook read and rewrite any object in the cluster.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: rescheduler-webhook
  labels:
    app.kubernetes.io/name: rescheduler
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [mutatingwebhookconfigurations]
  matchConditions:
    - name: our-account
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:rescheduler'
  variables:
    - {name: new, expression: "dyn(object.webhooks[0])"}
    - {name: old, expression: "dyn(oldObject.webhooks[0])"}
  validations:
    - message: the rescheduler may change only its webhook's clientConfig
      expression: |-
        size(object.webhooks) == 1 && size(variables.new) == size(variables.old) &&
        variables.old.all(k, k == 'clientConfig' || variables.new[k] == variables.old[k])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: rescheduler-webhook
  labels:
    app.kubernetes.io/name: rescheduler
spec:
  policyName: rescheduler-webhook
  validationActions: [Deny]
