"""Every field that a saved snapshot may hold. What is not named here is left out."""

from collections.abc import Callable
from typing import Any

import msgspec

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.decoding.wire import Json
from rescheduler.cluster.kinds import Kind
from rescheduler.cluster.records.network import (
    ISTIO_DISTRIBUTION,
    TARGET_NODE_LABELS,
    TOPOLOGY_MODES,
)
from rescheduler.cluster.records.node_pools import autoscaler_status
from rescheduler.cluster.records.podspec import MIGRATED_DRIVERS
from rescheduler.cluster.scratch import socket_path

# None keeps a value whole, and a function returns what to keep of it. A table names the fields to
# keep of an object, or of each object in a list.
Rule = dict[str, "Rule"] | Callable[[Any], Any] | None

_OTHERS_ANNOTATIONS = (
    well_known.MIRROR,
    "deployment.kubernetes.io/revision",
    well_known.DELETION_COST,
    well_known.SAFE_TO_EVICT,
    well_known.SAFE_VOLUMES,
    *well_known.VPA_MARKS,
    *TOPOLOGY_MODES,
    ISTIO_DISTRIBUTION,
    TARGET_NODE_LABELS,
    *well_known.NODE_OPT_OUTS,
)


def _fields(whole: str = "", **parts: Rule) -> dict[str, Rule]:
    return dict.fromkeys(whole.split()) | parts


def _annotations(found: dict[str, str]) -> dict[str, str]:
    return {
        key: value
        for key, value in found.items()
        if key.startswith("rescheduler.io/")
        or key in _OTHERS_ANNOTATIONS
        or well_known.pin({key: value}, {}, pod=False)
    }


def _volumes(found: list[Json]) -> list[Json]:
    """Each one's type, but not its paths, servers, options or the Secret that it names."""
    source: Rule = _fields("claimName driver")
    special: dict[str, Rule] = {"name": None, "hostPath": _host_path}
    return [_kept(each, {key: special.get(key, source) for key in each}) for each in found]


def _host_path(found: Json) -> Json:
    """Only the path of a socket."""
    is_socket = socket_path(found.get("path") or "", found.get("type") or "")
    return {key: found[key] for key in ("path", "type") if is_socket and key in found}


def _subjects(found: list[Json]) -> list[Json]:
    """People run no pods, so their names and their groups' stay out."""
    return [
        _kept(each, _fields("kind name namespace"))
        for each in found
        if each.get("kind") == "ServiceAccount" or each.get("name", "").startswith("system:")
    ]


def _node_groups(status: str) -> str:
    """Their names and sizes, but no address or error of the cloud's."""
    return msgspec.json.encode(autoscaler_status(status)).decode()


_METADATA = _fields(
    "name namespace uid resourceVersion generation creationTimestamp deletionTimestamp labels",
    annotations=_annotations,
    ownerReferences=_fields("apiVersion kind name uid controller"),
)
_CONDITIONS = _fields("type status reason lastTransitionTime")
_RESOURCES = _fields("requests limits")
_PROBE = _fields("initialDelaySeconds periodSeconds failureThreshold")
_CONTAINERS = _fields(
    "name restartPolicy",
    restartPolicyRules=_fields("action"),
    resources=_RESOURCES,
    ports=_fields("containerPort hostPort hostIP protocol"),
    startupProbe=_PROBE,
    readinessProbe=_PROBE,
    volumeMounts=_fields("name mountPath readOnly"),
)
_POD_SPEC = _fields(
    "nodeName nodeSelector affinity tolerations topologySpreadConstraints overhead priority "
    "priorityClassName schedulerName serviceAccountName hostNetwork hostUsers "
    "terminationGracePeriodSeconds restartPolicy runtimeClassName",
    containers=_CONTAINERS,
    initContainers=_CONTAINERS,
    resources=_RESOURCES,
    volumes=_volumes,
    resourceClaims=_fields("name"),
    schedulingGates=_fields("name"),
    readinessGates=_fields("conditionType"),
    workloadRef={},
    schedulingGroup={},
)
_CONTAINER_STATUSES = _fields(
    "name restartCount allocatedResources",
    resources=_RESOURCES,
    state=_fields(waiting=_fields("reason")),
)
_TEMPLATE = _fields(metadata=_METADATA, spec=_POD_SPEC)
_CONTROLLER = _fields(
    spec=_fields(
        "replicas selector minReadySeconds strategy paused podManagementPolicy",
        volumeClaimTemplates=_fields(metadata=_fields("name")),
        template=_TEMPLATE,
    ),
    status=_fields("observedGeneration updateRevision", conditions=_CONDITIONS),
)
_METRIC_SOURCE = _fields("name container target current", metric=_fields("name"))
_METRICS: Rule = dict.fromkeys(
    ("resource", "containerResource", "pods", "object", "external"), _METRIC_SOURCE
)
_BACKEND = _fields(service=_fields("name"))
_GATEWAY_ROUTE = _fields(
    spec=_fields(
        parentRefs=_fields("kind"), rules=_fields(backendRefs=_fields("kind namespace name"))
    )
)
_QUOTA = _fields("hard used scopes scopeSelector")
_PEERS = _fields("podSelector namespaceSelector ipBlock")
_TRAFFIC_RULES: Rule = {"from": _PEERS, "to": _PEERS}
_ROLE = _fields("aggregationRule", rules=_fields("apiGroups resources verbs resourceNames"))
_BINDING = _fields(roleRef=_fields("kind name namespace"), subjects=_subjects)

_PARTS: dict[Kind, dict[str, Rule]] = {
    kinds.POD: _fields(
        spec=_POD_SPEC,
        status=_fields(
            "phase nominatedNodeName resize startTime",
            conditions=_CONDITIONS,
            containerStatuses=_CONTAINER_STATUSES,
            initContainerStatuses=_CONTAINER_STATUSES,
            extendedResourceClaimStatus={},
        ),
    ),
    kinds.NODE: _fields(
        spec=_fields("unschedulable taints", providerID=lambda found: found.partition(":")[0]),
        status=_fields(
            "allocatable capacity", conditions=_CONDITIONS, nodeInfo=_fields("kubeletVersion")
        ),
    ),
    kinds.NAMESPACE: {},
    kinds.DEPLOYMENT: _CONTROLLER,
    kinds.REPLICA_SET: _CONTROLLER,
    kinds.STATEFUL_SET: _CONTROLLER,
    kinds.ROLLOUT: _fields(
        spec=_fields(
            "replicas minReadySeconds paused",
            template=_TEMPLATE,
            strategy=_fields(canary=_fields("maxSurge", trafficRouting={})),
        ),
        status=_fields("observedGeneration phase stableRS currentPodHash"),
    ),
    kinds.POSTGRES_CLUSTER: _fields(spec=_fields("instances"), status=_fields("phase")),
    kinds.HPA: _fields(
        spec=_fields("scaleTargetRef minReplicas maxReplicas behavior", metrics=_METRICS),
        status=_fields(
            "currentReplicas desiredReplicas", currentMetrics=_METRICS, conditions=_CONDITIONS
        ),
    ),
    kinds.VPA: _fields(
        spec=_fields("targetRef updatePolicy resourcePolicy startupBoost"),
        status=_fields("recommendation"),
    ),
    kinds.INGRESS: _fields(
        spec=_fields(
            defaultBackend=_BACKEND, rules=_fields(http=_fields(paths=_fields(backend=_BACKEND)))
        )
    ),
    kinds.HTTP_ROUTE: _GATEWAY_ROUTE,
    kinds.GRPC_ROUTE: _GATEWAY_ROUTE,
    kinds.TARGET_GROUP_BINDING: _fields(spec=_fields(serviceRef=_fields("name"))),
    kinds.RUNTIME_CLASS: _fields(scheduling=_fields("tolerations")),
    kinds.STORAGE_CLASS: _fields("volumeBindingMode allowedTopologies"),
    kinds.DAEMON_SET: _fields(status=_fields("desiredNumberScheduled")),
    kinds.JOB: _fields(
        spec=_fields("parallelism completions suspend"),
        status=_fields("succeeded", conditions=_CONDITIONS),
    ),
    kinds.REPLICATION_CONTROLLER: _fields(
        spec=_fields("replicas"), status=_fields(conditions=_CONDITIONS)
    ),
    kinds.DISRUPTION_BUDGET: _fields(
        spec=_fields("selector minAvailable maxUnavailable"),
        status=_fields(
            "observedGeneration disruptionsAllowed currentHealthy desiredHealthy",
            conditions=_CONDITIONS,
        ),
    ),
    kinds.SERVICE: _fields(
        spec=_fields(
            "type selector trafficDistribution internalTrafficPolicy externalTrafficPolicy",
            clusterIP=lambda address: "None" if address == "None" else "",
        )
    ),
    kinds.ENDPOINT_SLICE: _fields(endpoints=_fields("hints", conditions=_fields("ready"))),
    kinds.EVENT: _fields("reason lastTimestamp", involvedObject=_fields("uid")),
    kinds.CONFIG_MAP: _fields(data=_fields(status=_node_groups)),
    kinds.NODE_POOL: _fields(spec=_fields("replicas disruption")),
    kinds.NODE_CLAIM: _fields(status=_fields(conditions=_CONDITIONS)),
    kinds.MOVE: _fields("spec status"),
    kinds.TENANT: _fields("spec"),
    kinds.QUOTA: _fields(spec=_QUOTA, status=_QUOTA),
    kinds.LIMIT_RANGE: _fields(spec=_fields(limits=_fields("type default defaultRequest"))),
    kinds.NETWORK_POLICY: _fields(
        spec=_fields("podSelector policyTypes", ingress=_TRAFFIC_RULES, egress=_TRAFFIC_RULES)
    ),
    kinds.CLAIM: _fields(
        spec=_fields("volumeName accessModes storageClassName"), status=_fields("phase")
    ),
    kinds.VOLUME: _fields(
        spec=_fields("nodeAffinity", csi=_fields("driver"))
        | {source: {} for source in ("local", "hostPath", *MIGRATED_DRIVERS)}
    ),
    kinds.CSI_NODE: _fields(spec=_fields(drivers=_fields("name allocatable"))),
    kinds.ATTACHMENT: _fields(
        spec=_fields("attacher nodeName", source=_fields("persistentVolumeName"))
    ),
    kinds.ROLE: _ROLE,
    kinds.CLUSTER_ROLE: _ROLE,
    kinds.ROLE_BINDING: _BINDING,
    kinds.CLUSTER_ROLE_BINDING: _BINDING,
}
ALLOWED = {kind: _fields(metadata=_METADATA) | parts for kind, parts in _PARTS.items()}


def allowed(kind: Kind, item: Json) -> Json:
    """Returns an object with only the fields that a snapshot may hold."""
    return {"apiVersion": kind.api_version, "kind": kind.name, **_kept(item, ALLOWED[kind])}


def _kept(value: Any, rule: Rule) -> Any:
    if rule is None or value is None:
        return value
    if not isinstance(rule, dict):
        return rule(value)
    if isinstance(value, list):
        return [_kept(each, rule) for each in value]
    return {key: _kept(each, rule[key]) for key, each in value.items() if key in rule}
