"""Warns where the model of routing lacks a fact, or disagrees with what was measured."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from rescheduler.cluster import kinds
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.model import Model

# Two shares of bytes disagree from this far apart. Connections are dealt out at random.
_APART = 0.2
# A server is compared if the source locates both ends of this share of its bytes,
_LOCATED = 0.8
# and those come to this share of `traffic.worthAMove`.
_LEAST_SHARE = 0.1
_MOST_NAMED = 3
_REMEDY = "see traffic.routing and traffic.dataPlanes in docs/tasks/cross-zone-bill.md"


def routing_warnings(model: Model, shares: Array) -> list[str]:
    """Returns the warnings about routing. `shares` is `edge_shares` before any move."""
    crossing = model.graph.rates * (1 - shares[:, a.ZONE_LEVEL])
    compared = list(islice(_by_server(model, crossing), _MOST_NAMED))
    return [*_unknown_hints(model), *_overrides(model), *(compared or _in_all(model, crossing))]


def _percent(share: float) -> str:
    # In steps, so that noise does not make a new line of the log in every cycle.
    return f"about {round(share * 20) * 5}%"


def _by_server(model: Model, crossing: Array) -> Iterator[str]:
    """Compares each server whose rows name the pods at both ends, the largest error first."""
    graph = model.graph
    total, modelled, located, crossed = (
        np.bincount(graph.edges[:, 1], rates * (graph.edges[:, 2] <= a.PLAIN))
        for rates in (graph.rates, crossing, graph.located_rates, graph.crossed_rates)
    )
    least = _LEAST_SHARE * model.policy.traffic.worth_a_move
    servers = np.flatnonzero((located >= _LOCATED * total) & (located >= least))
    seen, expected = crossed[servers] / located[servers], modelled[servers] / total[servers]
    apart = np.abs(seen - expected)
    for i in sorted(np.flatnonzero(apart >= _APART), key=lambda i: -apart[i] * total[servers[i]]):
        workload = model.index.workloads[graph.workload_of[servers[i]]]
        yield (
            f"{_percent(seen[i])} of the bytes to {workload.namespace}/{workload.name} crossed "
            f"zones, where its routing would give {_percent(expected[i])}: {_REMEDY}"
        )


def _in_all(model: Model, crossing: Array) -> Iterator[str]:
    """Compares the whole cluster, where the source labels its series with zones."""
    traffic, inside = model.index.snapshot.traffic, model.graph.edges[:, 2] <= a.PLAIN
    seen, total = traffic.cross_zone_share, model.graph.rates[inside].sum()
    if seen is not None and total and abs(seen - crossing[inside].sum() / total) >= _APART:
        yield (
            f"{traffic.source} saw {_percent(seen)} of the bytes cross zones, where the Services' "
            f"routing would give {_percent(crossing[inside].sum() / total)}: {_REMEDY}"
        )


def _unknown_hints(model: Model) -> Iterator[str]:
    graph, snapshot = model.graph, model.index.snapshot
    if snapshot.endpoint_slices or kinds.ENDPOINT_SLICE in snapshot.unreadable:
        return
    names = {
        service.key
        for c in np.flatnonzero(np.isin(graph.peer_of, graph.edges[:, 1])).tolist()
        for service in graph.services[c]
        if service.topology_mode
    }
    if names:
        yield (
            f"the snapshot has no {kinds.ENDPOINT_SLICE.plural}, so Services with topology-mode "
            f"count as unhinted and get no advice, such as {min(names)}"
        )


def _overrides(model: Model) -> Iterator[str]:
    snapshot = model.index.snapshot
    overrides = snapshot.traffic.overrides
    if names := sorted(overrides.routing.keys() - snapshot.services.keys()):
        yield f"traffic.routing names Services that do not exist: {', '.join(names[:_MOST_NAMED])}"
    for zone in sorted(set(overrides.external.values()).difference(model.index.nodes.zones)):
        yield f"traffic.external names the zone {zone}, which no node is in: check its spelling"
