"""Tells whether a pod's being Ready says that traffic from outside the cluster reaches it."""

from rescheduler.cluster import kinds
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.store.snapshot import Snapshot


def behind_unchecked_load_balancer(view: Snapshot, pod: Pod) -> bool:
    """Returns whether a load balancer sends a pod traffic, and no readiness gate waits for that.

    That is so if a LoadBalancer Service selects it, or a Service behind a route. Where a kind of
    route cannot be read, any Service may be behind one.
    """
    if pod.spec.has_readiness_gate:
        return False
    services = [
        each
        for each in view.services.values()
        if each.namespace == pod.namespace and each.selector.matches(pod.labels)
    ]
    unknown = not view.unreadable.isdisjoint(kinds.ROUTES)
    if any(each.load_balancer or unknown for each in services):
        return True
    keys = {each.key for each in services}
    tables = (view.ingresses, view.http_routes, view.grpc_routes, view.target_group_bindings)
    return any(not keys.isdisjoint(each.services) for table in tables for each in table.values())
