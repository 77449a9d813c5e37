"""Decides which namespaces and pods the config lets us touch, and whose new pods are steered."""

from typing import get_args

from rescheduler.cluster.decoding.wire import Labels
from rescheduler.cluster.records.controllers import Controller
from rescheduler.cluster.records.namespaces import Namespace
from rescheduler.cluster.records.podspec import DEFAULT_SCHEDULER
from rescheduler.cluster.records.selectors import Requirement, Selector
from rescheduler.cluster.records.tenants import Mode, claiming_tenants
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.config.policy import Policy, Scope, ScopeSelector

# The stock scheduler under the names that it goes by. GKE's differs only in its scores.
_STOCK_SCHEDULERS = (None, "", DEFAULT_SCHEDULER, "gke.io/optimize-utilization-scheduler")


def _selector(written: ScopeSelector) -> Selector:
    expressions = (Requirement(e.key, e.operator, e.values) for e in written.match_expressions)
    return Selector(frozenset((written.match_labels or {}).items())).narrowed(expressions)


class InScope:
    """The config's `scope` as tests of a namespace, a pod's labels and a scheduler, and `nodes`."""

    def __init__(self, scope: Scope) -> None:
        self._scope, self._namespaces = scope, _selector(scope.namespace_selector)
        self.pod = _selector(scope.pod_selector).matches
        self.nodes = _selector(scope.node_selector)

    def scheduler(self, name: str | None) -> bool:
        """Returns whether a pod's `schedulerName` is that of one that filters as the stock one."""
        return name in _STOCK_SCHEDULERS or name in self._scope.scheduler_names

    def namespace(self, namespace: Namespace) -> bool:
        """Returns whether the scope covers this namespace."""
        scope = self._scope
        return (
            namespace.name not in scope.exclude_namespaces
            and (not scope.namespaces or namespace.name in scope.namespaces)
            and self._namespaces.matches(namespace.labels)
        )


def effective_mode(snapshot: Snapshot, mode: str, namespace: str) -> str:
    """Returns the most cautious of the config's mode and those of a namespace's Tenants."""
    known = snapshot.namespaces.get(namespace)
    tenants = claiming_tenants(snapshot.tenants.values(), namespace, known.labels) if known else []
    return max([mode, *(tenant.spec.mode for tenant in tenants)], key=get_args(Mode).index)


def keeps_placement(snapshot: Snapshot, policy: Policy, workload: Controller, pod: Labels) -> bool:
    """Returns whether `keepPlacement` holds for a workload whose pods have these labels."""
    namespace, scope = snapshot.namespaces.get(workload.namespace), InScope(policy.scope)
    if not policy.keep_placement or namespace is None or namespace.name == "kube-system":
        return False
    if namespace.pin or workload.pin or not (scope.namespace(namespace) and scope.pod(pod)):
        return False
    return effective_mode(snapshot, policy.mode, namespace.name) != "observe"


def opted_in(snapshot: Snapshot, policy: Policy, name: str) -> bool:
    """Returns whether the new pods of this namespace are steered."""
    namespace, tenants = snapshot.namespaces.get(name), snapshot.tenants.values()
    if namespace is None or policy.mode == "observe":
        return False
    if not namespace.steer_new_pods and not any(each.spec.steer_new_pods for each in tenants):
        return False
    claims = claiming_tenants(tenants, name, namespace.labels)
    if len(claims) > 1 or any(tenant.spec.mode == "observe" for tenant in claims):
        return False
    asked = namespace.steer_new_pods or any(tenant.spec.steer_new_pods for tenant in claims)
    return asked and InScope(policy.scope).namespace(namespace)
