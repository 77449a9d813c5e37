apiVersion: v1
kind: ServiceAccount
metadata:
  name: rescheduler-agent
  namespace: kube-system
  labels:
    app.kubernetes.io/name: rescheduler-agent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rescheduler-agent
  labels:
    app.kubernetes.io/name: rescheduler-agent
rules:
  # It watches its own node's pods, and looks up others by address.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  # To check its node's name and, with two address families, to find the node of an address.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rescheduler-agent
  labels:
    app.kubernetes.io/name: rescheduler-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rescheduler-agent}
subjects:
  - {kind: ServiceAccount, name: rescheduler-agent, namespace: kube-system}
