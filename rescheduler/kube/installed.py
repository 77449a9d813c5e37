"""The names and paths of the objects that the manifests and the chart install."""

from rescheduler.cluster import kinds
from rescheduler.config.parse import policy_from_data
from rescheduler.config.policy import Policy
from rescheduler.kube.client import Api

NAMESPACE = "kube-system"
# Of the Deployment, its account, Service and config, the Lease and the webhook's registration.
NAME = "rescheduler"
PLAN = f"{NAME}-plan"
SECRET = f"{NAME}-webhook"

REGISTRATION = kinds.WEBHOOK_REGISTRATION.path(name=NAME)
CONFIG = kinds.CONFIG_MAP.path(NAMESPACE, NAME)
CONFIG_TITLE = f"ConfigMap {NAMESPACE}/{NAME}"


async def installed_policy(api: Api) -> Policy | None:
    """Returns the policy in the installed ConfigMap, or None if there is no ConfigMap."""
    found = await api.find(CONFIG)
    return policy_from_data(found.get("data") or {}, CONFIG_TITLE) if found else None
