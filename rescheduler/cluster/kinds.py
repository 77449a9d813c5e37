"""The API resources that we read or write, and their URL paths."""

from typing import NamedTuple
from urllib.parse import quote


class Kind(NamedTuple):
    """An API resource, such as Pod or Deployment."""

    name: str
    api_version: str
    plural: str
    namespaced: bool = True

    @property
    def group(self) -> str:
        """The API group, or "" for the core group."""
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        """The URL path of a collection, an object or one of its subresources."""
        parts = ["/apis" if self.group else "/api", self.api_version]
        if namespace and self.namespaced:
            parts += ["namespaces", quote(namespace, safe="")]
        parts += [self.plural, quote(name, safe=""), subresource]
        return "/".join(part for part in parts if part)


POD = Kind("Pod", "v1", "pods")
NODE = Kind("Node", "v1", "nodes", False)
NAMESPACE = Kind("Namespace", "v1", "namespaces", False)
SERVICE = Kind("Service", "v1", "services")
CLAIM = Kind("PersistentVolumeClaim", "v1", "persistentvolumeclaims")
VOLUME = Kind("PersistentVolume", "v1", "persistentvolumes", False)
QUOTA = Kind("ResourceQuota", "v1", "resourcequotas")
LIMIT_RANGE = Kind("LimitRange", "v1", "limitranges")
CONFIG_MAP = Kind("ConfigMap", "v1", "configmaps")
SECRET = Kind("Secret", "v1", "secrets")
SERVICE_ACCOUNT = Kind("ServiceAccount", "v1", "serviceaccounts")
EVENT = Kind("Event", "v1", "events")
DEPLOYMENT = Kind("Deployment", "apps/v1", "deployments")
REPLICA_SET = Kind("ReplicaSet", "apps/v1", "replicasets")
STATEFUL_SET = Kind("StatefulSet", "apps/v1", "statefulsets")
DAEMON_SET = Kind("DaemonSet", "apps/v1", "daemonsets")
JOB = Kind("Job", "batch/v1", "jobs")
REPLICATION_CONTROLLER = Kind("ReplicationController", "v1", "replicationcontrollers")
DISRUPTION_BUDGET = Kind("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets")
CSI_NODE = Kind("CSINode", "storage.k8s.io/v1", "csinodes", False)
ATTACHMENT = Kind("VolumeAttachment", "storage.k8s.io/v1", "volumeattachments", False)
STORAGE_CLASS = Kind("StorageClass", "storage.k8s.io/v1", "storageclasses", False)
RUNTIME_CLASS = Kind("RuntimeClass", "node.k8s.io/v1", "runtimeclasses", False)
NETWORK_POLICY = Kind("NetworkPolicy", "networking.k8s.io/v1", "networkpolicies")
ENDPOINT_SLICE = Kind("EndpointSlice", "discovery.k8s.io/v1", "endpointslices")
INGRESS = Kind("Ingress", "networking.k8s.io/v1", "ingresses")
HPA = Kind("HorizontalPodAutoscaler", "autoscaling/v2", "horizontalpodautoscalers")
ROLE = Kind("Role", "rbac.authorization.k8s.io/v1", "roles")
CLUSTER_ROLE = Kind("ClusterRole", "rbac.authorization.k8s.io/v1", "clusterroles", False)
ROLE_BINDING = Kind("RoleBinding", "rbac.authorization.k8s.io/v1", "rolebindings")
CLUSTER_ROLE_BINDING = Kind(
    "ClusterRoleBinding", "rbac.authorization.k8s.io/v1", "clusterrolebindings", False
)
LEASE = Kind("Lease", "coordination.k8s.io/v1", "leases")
WEBHOOK_REGISTRATION = Kind(
    "MutatingWebhookConfiguration",
    "admissionregistration.k8s.io/v1",
    "mutatingwebhookconfigurations",
    False,
)
POD_METRICS = Kind("PodMetrics", "metrics.k8s.io/v1beta1", "pods")
MOVE = Kind("Move", "rescheduler.io/v1alpha1", "moves")
TENANT = Kind("Tenant", "rescheduler.io/v1alpha1", "tenants", False)
# Those that our CRDs define.
OURS = (MOVE, TENANT)
POSTGRES_CLUSTER = Kind("Cluster", "postgresql.cnpg.io/v1", "clusters")
ROLLOUT = Kind("Rollout", "argoproj.io/v1alpha1", "rollouts")
VPA = Kind("VerticalPodAutoscaler", "autoscaling.k8s.io/v1", "verticalpodautoscalers")
HTTP_ROUTE = Kind("HTTPRoute", "gateway.networking.k8s.io/v1", "httproutes")
GRPC_ROUTE = Kind("GRPCRoute", "gateway.networking.k8s.io/v1", "grpcroutes")
TARGET_GROUP_BINDING = Kind("TargetGroupBinding", "elbv2.k8s.aws/v1beta1", "targetgroupbindings")
NODE_POOL = Kind("NodePool", "karpenter.sh/v1", "nodepools", False)
NODE_CLAIM = Kind("NodeClaim", "karpenter.sh/v1", "nodeclaims", False)
# Those that put a Service behind a load balancer.
ROUTES = (INGRESS, HTTP_ROUTE, GRPC_ROUTE, TARGET_GROUP_BINDING)
# Those that other programs' CRDs define. A cluster that lacks one is missing nothing.
ADD_ONS = (
    ROLLOUT,
    POSTGRES_CLUSTER,
    VPA,
    HTTP_ROUTE,
    GRPC_ROUTE,
    TARGET_GROUP_BINDING,
    NODE_POOL,
    NODE_CLAIM,
)
