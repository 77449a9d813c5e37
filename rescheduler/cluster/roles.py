"""Finds the leader of a group as its clients do: by a label that its template lacks.

Patroni, Vault and CloudNativePG each put one on the leader, and a Service selects by it.
"""

from collections.abc import Iterable

from rescheduler.cluster.records.controllers import Controller
from rescheduler.cluster.records.network import Service
from rescheduler.cluster.records.pods import Pod

# In a group of two, a Service for the followers also selects a single member.
_FOLLOWS = frozenset({"replica", "standby", "follower", "secondary", "slave", "false"})
# Some leaders write their Service's endpoints themselves, so no selector names their label.
_LEADS = frozenset({"master", "primary", "leader", "standby_leader", "standby-leader"})


def leader_label(
    pod: Pod, members: Iterable[Pod], group: Controller | None, services: Iterable[Service]
) -> str:
    """Returns the label by which a member leads, as "role=primary", or "" if it does not.

    `services` are those of its namespace.
    """
    added = pod.labels - group.template.labels if group and group.template else pod.labels
    others = [each.labels for each in members if each.uid != pod.uid]
    selecting = [each.selector for each in services if each.selector.matches(pod.labels)]
    own_names = (pod.name, pod.name.rpartition("-")[2])
    for key, value in sorted(added):
        if value.lower() in _LEADS and key.lower().endswith("role"):
            return f"{key}={value}"
        if value.lower() in _FOLLOWS or value in own_names:
            continue
        alone = others and not any((key, value) in labels for labels in others)
        if alone and any(each.reads(key) for each in selecting):
            return f"{key}={value}"
    return ""
