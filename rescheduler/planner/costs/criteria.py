"""The ten criteria. Each adds its term to the cost, and its column to TOPSIS.

`docs/reference/cost.md` has the formulas. Each constant says what a unit of its criterion costs at
weight 1, in moves.
"""

from collections.abc import Collection

import numpy as np

from rescheduler.cluster.records.namespaces import Quota
from rescheduler.planner.costs.network_policy import Reachability
from rescheduler.planner.costs.rbac import powerful_classes
from rescheduler.planner.costs.terms import CostTerms, in_mean_nodes
from rescheduler.planner.filters import node_resources as r
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.state.pod_classes import PodClass, scheduling_priority

LOAD = 1200.0
# Load costs nothing up to this share of a node above the even level.
LOAD_BAND = 0.02
# What uneven requests count for where use is known, beside where it is not.
IDLE_REQUESTS = 0.05
OVERCOMMIT = 12.0
PRIORITY = 300.0
FAIRNESS = 400.0
UNBOUNDED_NODE = 8.0
RISKY_NEIGHBOUR = 1.5
OUTSIDE_POOL = 100.0

_QOS_FACTOR = {"Guaranteed": 0.25, "Burstable": 0.6, "BestEffort": 1.0}
# A limit counts for at most so many of the largest node, or an absurd one would outweigh all else.
_MOST_LIMIT = 2.0
_PRIORITY_LEVELS = 8
_OUTSIDE_POOL_IN_COLUMN = 10.0


def cpu_or_memory(terms: CostTerms, k: int) -> None:
    """Evens out requests of CPU, as term 0, or memory, as term 1: also the first two gauges.

    Its column is what stays free at the peak of use, or of requests if no use is known.
    """
    weight = LOAD * terms.weights[:, k] * np.where(terms.daily.measured, IDLE_REQUESTS, 1)
    g = terms.even_out(k, *terms.loads[k], weight, LOAD_BAND)
    terms.gauged_column(k, (g, g), free=True)
    if terms.daily.known:
        terms.columns[k] = (a.PEAK, (k, k), 1.0, -1.0)


def _limits_and_qos(pod_class: PodClass) -> tuple[float, ...]:
    limits = dict(pod_class.needs.limits)
    return limits.get("cpu", 0), limits.get("memory", 0), _QOS_FACTOR[pod_class.needs.qos]


def qos(terms: CostTerms, k: int) -> None:
    """Costs limits beyond what a node has, the more so the less a pod is guaranteed."""
    *limits, factor = terms.index.column(_limits_and_qos, np.dtype((float, 3))).T
    limits = [each * ~terms.placeholders for each in limits]
    terms.score_weights[:, k] *= factor
    exposure = terms.balance * OVERCOMMIT / 2 * terms.weights[:, k] * factor
    cpu, memory = (
        terms.gauge(k, load.clip(0, _MOST_LIMIT * offers.max(initial=0)), offers, exposure, 1.0)
        for each in (r.CPU, r.MEMORY)
        for load, offers in (in_mean_nodes(limits[each], terms.resources.capacity[each]),)
    )
    terms.gauged_column(k, (cpu, memory), free=False)


def priority(terms: CostTerms, k: int) -> None:
    """Costs a pod its rank times the share of its node that is taken."""
    classes = terms.tenanted[(terms.lasting & ~terms.placeholders)[terms.tenanted]]
    terms.columns["base"][k] = 1.0
    priorities = terms.index.column(scheduling_priority, int)[classes]
    values, rank = np.unique(priorities, return_inverse=True)
    if (levels := min(values.size, _PRIORITY_LEVELS)) > 1:
        mine, size = rank * levels // values.size, terms.size[classes]
        weight = terms.balance * PRIORITY * terms.weights[classes, k]
        exposure = weight * size * mine / (levels - 1)
        terms.enter(classes, k, terms.open(), exposure=exposure, hazard=size, per_size=True)
        terms.stake[classes] += 2 * weight.max() * size
        for level in range(levels):
            hazard, view = size * (mine == level), np.sign(mine - level)
            terms.enter(classes, k, terms.open(), hazard=hazard, view=view, per_size=True)


def fairness(terms: CostTerms, k: int) -> None:
    """Costs a tenant's dominant share of a node beyond its entitlement."""
    (cpu, _), (memory, _) = terms.loads
    terms.enter(np.arange(cpu.size), k, terms.tenancy.of_class, hazard=cpu, exposure=memory)
    terms.columns[k] = (a.EXCESS_SHARE, (0, 1), 0.0, 0.0)
    terms.settings["share_terms"] = 1 << k
    if terms.index.snapshot.tenants:
        terms.tenants["share_cost"][1:] = FAIRNESS * terms.tenant_weights[1:, k]


def storage(terms: CostTerms, k: int) -> None:
    """Evens out ephemeral storage and volume attachments."""
    resources = terms.resources
    limits = resources.capacity[resources.attachable]
    limited = [row for row in resources.attachable if (resources.capacity[row] < r.UNLIMITED).any()]
    disk, attachments = (
        terms.even_out(k, *in_mean_nodes(*each), LOAD / 2 * terms.weights[:, k], LOAD_BAND)
        for each in (
            (terms.needs[:, r.DISK], resources.capacity[r.DISK]),
            (terms.needs[:, limited].sum(axis=1), (limits * (limits < r.UNLIMITED)).sum(axis=0)),
        )
    )
    terms.gauged_column(k, (disk, attachments), free=True)


def quota(terms: CostTerms, k: int) -> None:
    """Costs the share of a node held by other tenants' pods that no ResourceQuota bounds."""
    index = terms.index
    quotas: dict[str, list[Quota]] = {}
    for each in index.snapshot.quotas.values():
        if any(name.rpartition(".")[2] in ("cpu", "memory") for name, _ in each.hard):
            quotas.setdefault(each.namespace, []).append(each)
    unbounded = np.ones(len(index.classes), bool)
    for namespace, bounds in quotas.items():
        classes = index.labels.spans.get(namespace, range(0))
        unbounded[classes.start : classes.stop] = all(each.scopes for each in bounds) and [
            not any(each.covers(index.classes[c].spec) for each in bounds) for c in classes
        ]
    cost = UNBOUNDED_NODE if quotas else 0.0
    terms.among_tenants(k, terms.size * unbounded, cost * terms.weights[:, k], per_size=True)


def rbac(terms: CostTerms, k: int) -> None:
    """Costs each neighbour of another tenant that has a powerful service account."""
    terms.among_tenants(k, powerful_classes(terms.index), RISKY_NEIGHBOUR * terms.weights[:, k])


def network_policy(terms: CostTerms, k: int) -> None:
    """Costs each neighbour of another tenant that can reach a pod."""
    reachability = Reachability(terms.index, terms.tenancy)
    # Only a pod under an ingress policy has an owner who has shown that this matters.
    exposure = RISKY_NEIGHBOUR * terms.weights[:, k] * reachability.guarded
    terms.among_tenants(k, reachability.unconfined, exposure, reachability.open)
    first, ways = terms.open(len(reachability.others)), reachability.others
    sources, channel = _listed(ways.keys(), first)
    terms.enter(sources, k, channel, hazard=1.0)
    targets, channel = _listed(ways.values(), first)
    terms.enter(targets, k, channel, exposure=exposure[targets], view=1.0)


def _listed(groups: Collection[Collection[int]], first: int) -> tuple[Array, Array]:
    """Returns the groups' members, each with its group's number."""
    members = np.array([c for group in groups for c in group], int)
    return members, first + np.repeat(np.arange(len(groups)), [len(group) for group in groups])


def isolation(terms: CostTerms, k: int) -> None:
    """Costs a node outside the tenant's pool, and other tenants' use of the node's own disks."""
    on_host = np.array([mounts.on_host for mounts in terms.mounts], float)
    cost = RISKY_NEIGHBOUR if terms.index.snapshot.tenants else 0.0
    terms.among_tenants(k, on_host, cost * terms.weights[:, k])
    pools = (tenant.pool for tenant in terms.tenancy.tenants)
    terms.tenants["pool"] = [NOWHERE if p is None else terms.filters.node_set(p) for p in pools]
    terms.tenants["pool_cost"] = OUTSIDE_POOL * terms.tenant_weights[:, k]
    terms.columns["factor"][k] = _OUTSIDE_POOL_IN_COLUMN
    terms.settings["pool_terms"] = 1 << k
