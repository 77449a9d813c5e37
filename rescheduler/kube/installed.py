"""The names and paths of the objects that the manifests and the chart install."""

from msgspec.structs import replace

from rescheduler.cluster import kinds
from rescheduler.cluster.records import pool_history
from rescheduler.cluster.records.pool_history import PoolHistories
from rescheduler.config.parse import policy_from_data
from rescheduler.config.policy import Policy
from rescheduler.kube.client import Api
from rescheduler.kube.failures import ApiError

# Unless the chart's value `namespace` names another.
NAMESPACE = "kube-system"
# Of the Deployment, its account, Service and config, the Lease and the webhook's registration.
NAME = "rescheduler"
PLAN = f"{NAME}-plan"
HISTORY = f"{NAME}-history"
PROFILES = f"{NAME}-profiles"
SECRET = f"{NAME}-webhook"

REGISTRATION = kinds.WEBHOOK_REGISTRATION.path(name=NAME)
CONFIG = kinds.CONFIG_MAP.path(NAMESPACE, NAME)


async def find_namespace(api: Api) -> str:
    """Returns the namespace of the installation, or `NAMESPACE` if none can be seen.

    It reads our ClusterRoleBinding, which any account that can plan may list. The webhook's
    registration would not do: deleting that is a way to stop evictions.
    """
    try:
        path = kinds.CLUSTER_ROLE_BINDING.path()
        bindings = (await api.get(path, fieldSelector=f"metadata.name={NAME}"))["items"]
    except ApiError as error:
        if error.status != 403:
            raise
        bindings = []
    for subject in (each for binding in bindings for each in binding.get("subjects") or ()):
        if (subject["kind"], subject["name"]) == (kinds.SERVICE_ACCOUNT.name, NAME):
            return str(subject["namespace"])
    return NAMESPACE


def config_title(namespace: str) -> str:
    """Names the ConfigMap of the config, for a message."""
    return f"ConfigMap {namespace}/{NAME}"


async def installed_policy(api: Api, namespace: str) -> Policy | None:
    """Returns the policy in the installed ConfigMap, or None if there is no ConfigMap."""
    found = await api.find(kinds.CONFIG_MAP.path(namespace, NAME))
    return policy_from_data(found.get("data") or {}, config_title(namespace)) if found else None


async def watched_pools(api: Api, namespace: str) -> PoolHistories | None:
    """Returns what the service has seen of the pools, or None if we cannot read that."""
    try:
        stored = await api.get(kinds.CONFIG_MAP.path(namespace, PLAN))
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return None
    return pool_history.decoded(stored.get("data") or {})


def sparing(policy: Policy, namespace: str) -> Policy:
    """Takes our own namespace out of a policy's scope, since our account may touch no pod there."""
    excluded = policy.scope.exclude_namespaces
    if namespace in (NAMESPACE, *excluded):
        return policy
    return replace(policy, scope=replace(policy.scope, exclude_namespaces=(*excluded, namespace)))
