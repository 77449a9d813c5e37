"""Finds the pods that run under a service account with powerful rights."""

from rescheduler.cluster.records.rbac import user_name
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.pod_classes import PodClass


def powerful_classes(index: ClusterIndex) -> Array:
    """Returns [C]: 1 where a class's service account, or a group of it, has a powerful role."""
    snapshot = index.snapshot
    cluster_roles = snapshot.cluster_roles
    powerful = {key for key, role in {**snapshot.roles, **cluster_roles}.items() if role.powerful}
    # A live cluster fills in aggregated rules by itself, but a manifest has only the selectors.
    while more := {
        key
        for key, role in cluster_roles.items()
        if key not in powerful
        for selector in role.aggregates
        if any(selector.matches(cluster_roles[k].labels) for k in powerful & cluster_roles.keys())
    }:
        powerful |= more
    users: set[str] = set()
    groups: set[str] = set()
    for binding in (*snapshot.role_bindings.values(), *snapshot.cluster_role_bindings.values()):
        if binding.role in powerful:
            users.update(binding.users)
            groups.update(binding.groups)
    everyone = not groups.isdisjoint(("system:serviceaccounts", "system:authenticated"))

    def is_powerful(pod_class: PodClass) -> bool:
        namespace, name = pod_class.namespace, pod_class.spec.service_account
        in_group = f"system:serviceaccounts:{namespace}" in groups
        return everyone or in_group or user_name(namespace, name) in users

    return index.columns.named("powerful", is_powerful, float, (users, groups))
