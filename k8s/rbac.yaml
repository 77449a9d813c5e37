# The account, and all the rights of a read-only installation. rbac-moving.yaml has the others.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: rescheduler
  namespace: kube-system
  labels:
    app.kubernetes.io/name: rescheduler
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rescheduler
  labels:
    app.kubernetes.io/name: rescheduler
rules:
  - apiGroups: [""]
    resources:
      - pods
      - nodes
      - namespaces
      - services
      - resourcequotas
      - limitranges
      - persistentvolumeclaims
      - persistentvolumes
      - events
      - replicationcontrollers
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets, daemonsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [list, watch]
  - apiGroups: [postgresql.cnpg.io]
    resources: [clusters]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools, nodeclaims]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes, storageclasses, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies, ingresses]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes, grpcroutes]
    verbs: [list, watch]
  - apiGroups: [elbv2.k8s.aws]
    resources: [targetgroupbindings]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings, clusterroles, clusterrolebindings]
    verbs: [list, watch]
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
  - apiGroups: [rescheduler.io]
    resources: [moves, tenants]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rescheduler
  labels:
    app.kubernetes.io/name: rescheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rescheduler}
subjects:
  - {kind: ServiceAccount, name: rescheduler, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: rescheduler
  namespace: kube-system
  labels:
    app.kubernetes.io/name: rescheduler
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [rescheduler]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [rescheduler-plan, rescheduler-profiles]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [rescheduler]
    verbs: [get, update]
  # Argo CD applies no Lease. policy.yaml holds this to ours.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: rescheduler
  namespace: kube-system
  labels:
    app.kubernetes.io/name: rescheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: rescheduler}
subjects:
  - {kind: ServiceAccount, name: rescheduler, namespace: kube-system}
