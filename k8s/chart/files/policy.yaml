# The right to patch pods is close to cluster-admin. These hold our account to what a move needs.
# They name the account, so kustomize's `namespace` would lift them. Use the chart's value instead.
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
    - name: pending
      expression: size(variables.oldGates) == 0 && !has(variables.old.spec.nodeName)
    - name: oldLabels
      expression: variables.old.metadata.?labels.orValue({})
    - name: newLabels
      expression: variables.new.metadata.?labels.orValue({})
    - name: hashes
      expression: "['pod-template-hash', 'rollouts-pod-template-hash']"
    # The hash that release 0.2 put aside, before and after. No label can have the value '/'.
    - name: oldAside
      expression: variables.oldLabels[?'rescheduler.io/detached'].orValue('/')
    - name: newAside
      expression: variables.newLabels[?'rescheduler.io/detached'].orValue('/')
    # The owners before and after, but for a workload above the pod's ReplicaSet.
    - name: owners
      expression: |-
        [variables.old, variables.new].map(pod, pod.metadata.?ownerReferences.orValue([]))
          .map(all, all
            .filter(o, !(o.kind in ['Deployment', 'Rollout'] && all.exists(r, r.kind == 'ReplicaSet')))
            .map(o, [o.uid, o.kind, o.name]))
    - name: notes
      expression: "[variables.old, variables.new].map(pod, pod.metadata.?annotations.orValue({}))"
    # The autoscalers' annotations that are ours wherever the pod has them, before and after.
    - name: forAutoscaler
      expression: |-
        ['karpenter.sh/do-not-disrupt', 'cluster-autoscaler.kubernetes.io/daemonset-pod']
          .filter(k, variables.notes.all(n,
            !(k in n) || n[?'rescheduler.io/replaced'].orValue('') == k + '=' + n[k]))
    # Each is a map before and after, and the keys of it that may differ.
    - name: parts
      expression: |-
        [
          [variables.old.spec, variables.new.spec,
            dyn(variables.gated ? ['schedulingGates', 'affinity'] : [])],
          [variables.old.status, variables.new.status,
            dyn(variables.gated || variables.pending ? ['nominatedNodeName'] : [])],
          [dyn(variables.oldLabels), dyn(variables.newLabels),
            dyn(variables.hashes + ['rescheduler.io/detached', 'rescheduler.io/gated'])],
          [dyn(variables.notes[0]), dyn(variables.notes[1]),
            dyn(['rescheduler.io/move', 'rescheduler.io/preferred', 'rescheduler.io/deletion-cost',
              'rescheduler.io/deletion-cost-was', 'controller.kubernetes.io/pod-deletion-cost',
              'rescheduler.io/replaced'] + variables.forAutoscaler)]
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
    - message: the rescheduler may only put back a template hash that was put aside
      expression: |-
        variables.hashes.all(k,
          k in variables.oldLabels
            ? variables.oldLabels[k] == variables.newLabels[?k].orValue('/')
            : variables.newLabels[?k].orValue('/') in ['/', variables.oldAside]) &&
        (variables.oldAside == variables.newAside ||
          variables.newAside == '/' && variables.hashes.exists(k,
            variables.newLabels[?k].orValue('/') == variables.oldAside))
    - message: the rescheduler may not change who owns a pod, but for its workload, or its finalizers
      expression: |-
        variables.owners[0] == variables.owners[1] &&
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
# Wider rules, or another address, would let a stolen token read and rewrite new objects.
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
    - message: the rescheduler may change only its webhook's caBundle
      expression: |-
        size(object.webhooks) == 1 && size(variables.new) == size(variables.old) &&
        variables.old.all(k, k == 'clientConfig' || variables.new[k] == variables.old[k]) &&
        variables.new.clientConfig.?url.orValue('') == variables.old.clientConfig.?url.orValue('') &&
        variables.new.clientConfig.?service.orValue({}) ==
        variables.old.clientConfig.?service.orValue({})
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
---
# RBAC cannot leave out a namespace, limit a verb to dry runs, or limit `create` to one name.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: rescheduler-requests
  labels:
    app.kubernetes.io/name: rescheduler
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [pods, pods/status, pods/eviction]
      - apiGroups: [coordination.k8s.io]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [leases]
  matchConditions:
    - name: our-account
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:rescheduler'
  variables:
    - {name: ofPods, expression: request.resource.resource == 'pods'}
  validations:
    - message: the rescheduler may not touch a pod in kube-system or in its own namespace
      expression: "!variables.ofPods || !(request.namespace in ['kube-system'])"
    - message: the rescheduler may not delete a pod, but only evict it
      expression: request.operation != 'DELETE'
    - message: the rescheduler may create a pod only as a dry run
      expression: |-
        !variables.ofPods || request.operation != 'CREATE' || request.dryRun ||
        request.?subResource.orValue('') == 'eviction'
    - message: the rescheduler may create only its own Lease
      expression: variables.ofPods || object.metadata.name == 'rescheduler'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: rescheduler-requests
  labels:
    app.kubernetes.io/name: rescheduler
spec:
  policyName: rescheduler-requests
  validationActions: [Deny]
---
# Budgets that all tenants share are counted from the status of Moves. A right in one namespace,
# such as a Role with `*`, must not be enough to write it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: rescheduler-history
  labels:
    app.kubernetes.io/name: rescheduler
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [rescheduler.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [moves/status]
  validations:
    - message: writing the status of a Move takes that right in all namespaces
      expression: |-
        ['patch', 'update'].exists(verb,
          authorizer.group('rescheduler.io').resource('moves').subresource('status')
            .check(verb).allowed())
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: rescheduler-history
  labels:
    app.kubernetes.io/name: rescheduler
spec:
  policyName: rescheduler-history
  validationActions: [Deny]
---
# A node is cordoned only once somebody else has marked it, and only that cordon is lifted. The mark
# is removed only once somebody else has uncordoned the node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: rescheduler-nodes
  labels:
    app.kubernetes.io/name: rescheduler
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes]
  matchConditions:
    - name: our-account
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:rescheduler'
  variables:
    - {name: new, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
    - {name: oldNotes, expression: "variables.old.metadata.?annotations.orValue({})"}
    - {name: newNotes, expression: "variables.new.metadata.?annotations.orValue({})"}
    - name: endsDrain
      expression: |-
        !variables.old.?spec.?unschedulable.orValue(false) &&
        !variables.new.?spec.?unschedulable.orValue(false) &&
        !('rescheduler.io/drain' in variables.newNotes)
    - name: parts
      expression: |-
        [
          [variables.old.?spec.orValue({}), variables.new.?spec.orValue({}), dyn(['unschedulable'])],
          [dyn(variables.oldNotes), dyn(variables.newNotes),
            dyn(['rescheduler.io/cordoned'] + (variables.endsDrain ? ['rescheduler.io/drain'] : []))],
          [variables.old.metadata, variables.new.metadata,
            dyn(['annotations', 'managedFields', 'generation'])]
        ]
  validations:
    - message: the rescheduler may change only a node's cordon
      expression: |-
        variables.parts.all(p,
          p[0].all(k, k in p[2] || (k in p[1] && p[1][k] == p[0][k])) &&
          p[1].all(k, k in p[2] || k in p[0]))
    - message: the rescheduler may only cordon a node that is marked for a drain, and lift that cordon
      expression: |-
        'rescheduler.io/cordoned' in variables.newNotes
          ? 'rescheduler.io/drain' in variables.oldNotes &&
            !variables.old.?spec.?unschedulable.orValue(false)
          : 'rescheduler.io/cordoned' in variables.oldNotes || variables.endsDrain
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: rescheduler-nodes
  labels:
    app.kubernetes.io/name: rescheduler
spec:
  policyName: rescheduler-nodes
  validationActions: [Deny]
