"""Sums over the cluster as the model has it now: load, traffic, money and tenants' shares."""

from collections import defaultdict

import numpy as np

from rescheduler.cluster import marks
from rescheduler.placement.criteria import CRITERIA
from rescheduler.placement.kernels import arrays as a
from rescheduler.placement.kernels.arrays import NOWHERE, Array
from rescheduler.placement.kernels.traffic import local_shares
from rescheduler.placement.model import Model
from rescheduler.placement.result import NodeLoad, TenantReport, Totals
from rescheduler.placement.workloads import Workload

_SECONDS_A_MONTH = 730 * 3600
_MOST_ADVICE = 10
_EVEN_SHARE = 3


def byte_rate(value: float) -> str:
    for unit, size in (("GB/s", 1e9), ("MB/s", 1e6), ("kB/s", 1e3)):
        if abs(value) >= size:
            return f"{value / size:.1f} {unit}"
    return f"{value:.0f} B/s"


def _shares(model: Model, edges: Array) -> Array:
    shares = np.zeros((len(edges), 4))
    if len(edges):
        local_shares(model.arrays, np.ascontiguousarray(edges), shares)
    return shares


def monthly_cost(model: Model, cross_zone_bytes: float) -> float | None:
    price = model.policy.traffic.price_per_gb
    return cross_zone_bytes * _SECONDS_A_MONTH / 1e9 * price if price else None


def cross_node_bytes(model: Model, workload: Workload) -> float:
    """Of the traffic to and from one workload."""
    graph = model.graph
    mine = graph.edges_of.get(workload, [])
    return float(graph.rates[mine] @ (1 - _shares(model, graph.edges[mine])[:, a.NODE_LEVEL]))


def crossing_costs(model: Model) -> Array:
    """[E] what each edge would still save, in moves, if its ends were together."""
    graph = model.graph
    shares = _shares(model, graph.edges)
    shares[:, a.NODE_LEVEL] = shares[:, _EVEN_SHARE]
    apart = graph.edges[:, 0] != graph.edges[:, 1]
    return np.asarray(
        apart * graph.steady_rates * ((1 - shares[:, :3]) @ model.arrays.settings["toll"][0])
    )


def totals(model: Model) -> Totals:
    arrays, nodes, rates = model.arrays, model.census.nodes, model.graph.rates
    cpu, memory = np.round(arrays.gauges[0, :2] * arrays.scale[:2], 6) + 0.0
    placed = arrays.pods["node"]
    pods = np.bincount(placed[placed != NOWHERE], minlength=len(nodes))
    peak = cpu.max(where=nodes.open, initial=0.0)
    total = float(rates.sum())
    kept = rates @ _shares(model, model.graph.edges)
    cross_node, cross_zone = (max(round(total - kept[level], 3), 0.0) for level in range(2))
    return Totals(
        nodes=[
            NodeLoad(node.name, node.topology(marks.ZONE), *load)
            for node, *load in zip(
                nodes.records, cpu.tolist(), memory.tolist(), pods.tolist(), strict=True
            )
        ],
        evenness=float(cpu[nodes.open].mean() / peak) if peak else 1.0,
        empty_nodes=int((arrays.occupants == 0).sum()),
        bytes=total,
        cross_node_bytes=float(cross_node),
        cross_zone_bytes=float(cross_zone),
        local_share=float(kept[_EVEN_SHARE] / total) if total else 0.0,
        monthly_cost=monthly_cost(model, float(cross_zone)),
    )


def routing_advice(model: Model) -> list[str]:
    """Where a Service's routing, and not placement, is what keeps traffic on the network."""
    graph = model.graph
    now = _shares(model, graph.edges)
    advice = []
    for level, name, crossing, farther in (
        (a.ZONE_LEVEL, "PreferSameZone", "zones", ("plain",)),
        (a.NODE_LEVEL, "PreferSameNode", "nodes", ("plain", "zone")),
    ):
        edges = graph.edges.copy()
        edges[:, 2] = np.minimum(edges[:, 2], level)
        saved = graph.rates * (_shares(model, edges) - now)[:, level]
        by_service: dict[str, float] = defaultdict(float)
        for e in np.flatnonzero(saved > 0):
            services = graph.serving(edges[e, 1])
            # Only a Service that kube-proxy serves, and that is not yet so near, can be mended.
            mendable = (s for s in services if not s.headless and s.routing in farther)
            if names := sorted({f"{each.namespace}/{each.name}" for each in mendable}):
                by_service[" and ".join(names)] += saved[e]
        for service, rate in by_service.items():
            toll = model.arrays.settings["toll"][0, : level + 1].sum()
            if rate * toll > model.policy.move_price:
                money = monthly_cost(model, rate) if level == a.ZONE_LEVEL else None
                text = (
                    f"Service {service} sends clients past a nearer endpoint: trafficDistribution: "
                    f"{name} would keep {byte_rate(rate)} from crossing {crossing}"
                )
                advice.append((-rate * toll, text + (f" ({money:,.2f} a month)" if money else "")))
    return [text for _, text in sorted(advice)[:_MOST_ADVICE]]


def tenant_reports(model: Model, misplaced: Array) -> tuple[list[TenantReport], float]:
    """Also Jain's index over each busy tenant's dominant share against its entitlement."""
    arrays = model.arrays
    offered = np.divide(
        1, arrays.scale[:2], np.zeros_like(arrays.scale[:2]), where=arrays.scale[:2] > 0
    )
    shares = (arrays.tenant_load.sum(axis=2) / np.maximum(offered.sum(axis=1), 1e-9)).max(axis=1)
    owners = arrays.shapes["tenant"][arrays.pods["shape"][misplaced]]
    counts = np.bincount(owners, minlength=shares.size)
    reports = [
        TenantReport(
            party.name,
            party.declared,
            party.namespaces,
            round(float(shares[t]), 4),
            round(party.entitlement, 4),
            int(counts[t]),
            {c.key: round(float(w), 4) for c, w in zip(CRITERIA, party.weights, strict=True)},
            party.problems,
        )
        for t, party in enumerate(model.tenancy.parties)
        if t
    ]
    busy = list(model.tenancy.shapes_of)
    ratios = shares[busy] / arrays.tenants["entitlement"][busy]
    if not ratios.any():
        return reports, 1.0
    return reports, float(ratios.sum() ** 2 / (len(busy) * (ratios @ ratios)))
