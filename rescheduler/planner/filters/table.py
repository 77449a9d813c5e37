"""The table of filters: every reason why a pod may not go to a node.

A filter is one unit and one line here. Its bit, its refusal code and its words follow from that.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from rescheduler.planner.filters import inter_pod, node_filters
from rescheduler.planner.filters.node_filters import NodeFilter, NodeFilters
from rescheduler.planner.filters.rules import Rules
from rescheduler.planner.kernels.arrays import Array


class Strength(Enum):
    """How firmly a filter holds. A soft one never stands in the way of a higher tier."""

    # Hard: the scheduler's own, and those that we add.
    SCHEDULER = auto()
    HARD = auto()
    # Soft: it gives way to mending a hard constraint, or also to meeting a preference.
    YIELDS_TO_MUST = auto()
    YIELDS_TO_PREFERENCE = auto()


class Filter(NamedTuple):
    """A filter. It has one of `nodes` and `rules`, or is applied by the kernels themselves."""

    code: str
    # It reads on from a node's name.
    text: str
    strength: Strength
    # The nodes that a pod class fails, whatever else runs there.
    nodes: NodeFilter | None = None
    # Adds rules between pods that fail with the given bit.
    rules: Callable[[Rules, int], None] | None = None
    # The field of `SETTINGS` that tells the kernels its bit.
    setting: str = ""


_SCHEDULER, _HARD, _TO_MUST, _TO_PREFERENCE = Strength
# A refusal names the first that fails. Each has one of the 32 bits of a mask of failures.
FILTERS = (
    Filter("node-closed", "takes no pods", _SCHEDULER, node_filters.closed, setting="closed"),
    Filter(
        "node-affinity",
        "does not match its node selector or affinity",
        _SCHEDULER,
        node_filters.unselected,
    ),
    Filter("taint", "has a taint that it does not tolerate", _SCHEDULER, node_filters.tainted),
    Filter("volume", "cannot reach its volume", _SCHEDULER, node_filters.out_of_reach),
    Filter("out-of-scope", "is outside scope.nodeSelector", _HARD, node_filters.out_of_scope),
    Filter(
        "crashing-node",
        "has pods that crash or do not start, or a daemon that is not Ready",
        _HARD,
        node_filters.crashing,
    ),
    Filter(
        "failed-node",
        "is avoided since a replacement failed on it",
        _HARD,
        node_filters.failed_before,
    ),
    Filter(
        "copied-label",
        "lacks the zone or other node label by which a Service, budget or NetworkPolicy selects it",
        _HARD,
        node_filters.relabelling,
    ),
    Filter(
        "spot",
        "is a spot node, which an only replica goes to only if it asks",
        _HARD,
        node_filters.unasked_spot,
    ),
    Filter(
        "platform",
        "has an OS or architecture on which its workload is not known to run",
        _HARD,
        node_filters.other_platform,
    ),
    Filter(
        "load-balancer",
        "is not behind the load balancer of its Service, which has externalTrafficPolicy: Local",
        _HARD,
        node_filters.unbalanced,
    ),
    Filter("no-room", "has no room for it", _SCHEDULER, setting="no_room"),
    Filter("host-port", "has its host port in use", _SCHEDULER, rules=inter_pod.host_ports),
    Filter(
        "pod-affinity",
        "is not near the pods that it requires",
        _SCHEDULER,
        rules=inter_pod.required_affinity,
    ),
    Filter(
        "anti-affinity",
        "is ruled out by a required anti-affinity",
        _SCHEDULER,
        rules=inter_pod.required_anti_affinity,
    ),
    Filter(
        "topology-spread",
        "would break its topology spread constraint",
        _SCHEDULER,
        rules=inter_pod.hard_spread,
    ),
    Filter(
        "pod-affinity", "would take it from pods that require it", _HARD, rules=inter_pod.anchors
    ),
    Filter(
        "topology-spread",
        "would leave a hard topology spread constraint broken",
        _HARD,
        setting="loses_must",
    ),
    Filter(
        "local-service",
        "has no endpoint of a node-local Service that it may call",
        _HARD,
        rules=inter_pod.local_services,
    ),
    Filter(
        "slow-restart",
        "is not worth the restart of a pod that takes so long to start or to stop",
        _TO_PREFERENCE,
        node_filters.slow_restart,
    ),
    Filter(
        "scaling-in",
        "is not worth a restart while its HorizontalPodAutoscaler waits to scale in",
        _TO_PREFERENCE,
        node_filters.scaling_in,
    ),
    Filter(
        "maintenance",
        "awaits maintenance, by its older kubelet or by a taint",
        _TO_MUST,
        node_filters.awaiting_maintenance,
    ),
    Filter(
        "spot",
        "is a spot node, and this is the last replica that is not on one",
        _TO_PREFERENCE,
        rules=inter_pod.last_dependable,
    ),
    Filter(
        "availability",
        "would gather all replicas on one node or in one zone",
        _TO_PREFERENCE,
        rules=inter_pod.gathering,
    ),
    Filter(
        "soft-constraint",
        "would break a preferred affinity, a soft spread or a PreferNoSchedule taint",
        _TO_MUST,
        setting="loses_preference",
    ),
    Filter("overused", "would be overloaded, by measured use", _TO_MUST, setting="overused"),
    # Unless we pack, it also gives way to a preference and to availability.
    Filter("reclaimable", "is left for its autoscaler to remove", _TO_MUST, setting="refills"),
    Filter(
        "headroom", "would have less than nodes.headroom free", _TO_PREFERENCE, setting="overfills"
    ),
    Filter(
        "whole-node",
        "has GPUs or other devices free, and is kept for the pods that need them",
        _TO_PREFERENCE,
        node_filters.with_idle_device,
        setting="breaks_whole",
    ),
    Filter(
        "server-load",
        "would load one server replica past traffic.maxServerLoad",
        _TO_PREFERENCE,
        setting="overloads",
    ),
    Filter(
        "no-return", "is one that its workload has just left", _TO_PREFERENCE, setting="returns"
    ),
    # The cost's terms find these nodes.
    Filter("passing-load", "is busy with pods that are new or short-lived", _TO_PREFERENCE),
)


def bits(chosen: Callable[[Filter], object]) -> int:
    """Returns the mask of the filters that are chosen."""
    return sum(1 << i for i, each in enumerate(FILTERS) if chosen(each))


SCHEDULER_FILTERS = bits(lambda each: each.strength is _SCHEDULER)
# The hard ones that depend on no other pod.
STATIC_FILTERS = bits(lambda each: each.nodes and each.strength in (_SCHEDULER, _HARD))
# Those that a node fails only because it is full.
ROOM_FILTERS = bits(lambda each: each.code in ("no-room", "overused", "headroom"))
PASSING_LOAD = bits(lambda each: each.code == "passing-load")


def first_failed(failures: int) -> Filter:
    """Returns the first filter in a mask of failures."""
    return FILTERS[(failures & -failures).bit_length() - 1]


def apply_filters(filters: NodeFilters, rules: Rules, settings: Array) -> None:
    """Enters every filter in the rows of nodes, the rules or the kernels' settings."""
    settings["static"] = STATIC_FILTERS
    settings["yields_to_must"] = bits(lambda each: each.strength in (_TO_MUST, _TO_PREFERENCE))
    settings["yields_to_preference"] = bits(lambda each: each.strength is _TO_PREFERENCE)
    for i, each in enumerate(FILTERS):
        if each.setting:
            settings[each.setting] = 1 << i
        if each.nodes:
            filters.apply(each.nodes, 1 << i, hard=bool(STATIC_FILTERS >> i & 1))
        if each.rules:
            each.rules(rules, 1 << i)
