"""The config of the installed service, for the commands that show what it would do."""

from rescheduler.cluster import kinds
from rescheduler.config.parse import policy_from_data
from rescheduler.config.policy import Policy
from rescheduler.kube.client import Api

# Where both the manifests and the chart put it.
NAMESPACE = "kube-system"
CONFIG_MAP = f"ConfigMap {NAMESPACE}/rescheduler"


async def installed_policy(api: Api) -> Policy | None:
    found = await api.find(kinds.CONFIG_MAP.path(NAMESPACE, "rescheduler"))
    return policy_from_data(found.get("data") or {}, CONFIG_MAP) if found else None
