# The rights to move pods, which a read-only installation leaves out.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rescheduler-pods
  labels:
    app.kubernetes.io/name: rescheduler
rules:
  # policy.yaml holds these patches to a few fields.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, patch]
  # policy.yaml refuses every use of these but a dry run of `create`, which shows whether a
  # replacement would be admitted. OpenShift asks for `delete` when a pod's owner is changed.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
---
# Under scope.namespaces, the chart has a RoleBinding in each in its place.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rescheduler-pods
  labels:
    app.kubernetes.io/name: rescheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rescheduler-pods}
subjects:
  - {kind: ServiceAccount, name: rescheduler, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rescheduler-moves
  labels:
    app.kubernetes.io/name: rescheduler
rules:
  - apiGroups: [rescheduler.io]
    resources: [moves]
    verbs: [get, create, delete]
  - apiGroups: [rescheduler.io]
    resources: [moves/status]
    verbs: [patch]
  - apiGroups: [rescheduler.io]
    resources: [tenants/status]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # policy.yaml holds this to the cordon of a node that is marked for a drain.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [rescheduler]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rescheduler-moves
  labels:
    app.kubernetes.io/name: rescheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rescheduler-moves}
subjects:
  - {kind: ServiceAccount, name: rescheduler, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: rescheduler-state
  namespace: kube-system
  labels:
    app.kubernetes.io/name: rescheduler
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [rescheduler-plan, rescheduler-history, rescheduler-profiles]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [rescheduler-webhook]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: rescheduler-state
  namespace: kube-system
  labels:
    app.kubernetes.io/name: rescheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: rescheduler-state}
subjects:
  - {kind: ServiceAccount, name: rescheduler, namespace: kube-system}
