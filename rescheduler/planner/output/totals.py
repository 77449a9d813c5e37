"""Sums over the cluster as the model has it now: load, traffic, money and tenants' shares."""

from collections import defaultdict

import numpy as np

from rescheduler.cluster.telemetry import byte_rate
from rescheduler.planner.costs.criteria import CRITERIA
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.kernels.traffic import EVEN_SHARE, IF_PREFERRED, SHARES, local_shares
from rescheduler.planner.model import Model
from rescheduler.planner.output.result import NodeLoad, TenantReport, Totals
from rescheduler.planner.state.workloads import Workload

_SECONDS_A_MONTH = 730 * 3600
_MOST_ADVICE, _SERVICES_WEIGHED = 10, 200


def edge_shares(model: Model, edges: Array | slice = slice(None)) -> Array:
    """[E, SHARES]: see `local_shares`."""
    chosen = model.graph.edges[edges]
    shares = np.zeros((len(chosen), SHARES))
    if len(chosen):
        local_shares(model.arrays, chosen, shares)
    return shares


def monthly_cost(model: Model, cross_zone_bytes: float) -> float | None:
    price = model.policy.traffic.price_per_gb
    return cross_zone_bytes * _SECONDS_A_MONTH / 1e9 * price if price else None


def cross_node_bytes(model: Model, workload: Workload) -> float:
    """Of the traffic to and from one workload."""
    graph = model.graph
    mine = graph.edges_of(workload)
    return float(graph.rates[mine] @ (1 - edge_shares(model, mine)[:, a.NODE_LEVEL]))


def crossing_costs(model: Model) -> Array:
    """[E] what each edge would still save, in moves, if its ends were together."""
    graph = model.graph
    shares = edge_shares(model)
    shares[:, a.NODE_LEVEL] = shares[:, EVEN_SHARE]
    apart = graph.edges[:, 0] != graph.edges[:, 1]
    return np.asarray(
        apart * graph.steady_rates * ((1 - shares[:, :3]) @ model.arrays.settings["toll"][0])
    )


def totals(model: Model, shares: Array) -> Totals:
    arrays, nodes, rates = model.arrays, model.census.nodes, model.graph.rates
    cpu, memory = np.round(arrays.gauges[0, :2] * arrays.scale[:2], 6) + 0.0
    placed = arrays.pods["node"]
    pods = np.bincount(placed[placed != NOWHERE], minlength=len(nodes))
    peak = cpu.max(where=nodes.open, initial=0.0)
    total = float(rates.sum())
    kept = (rates[:, None] * shares).sum(axis=0)
    cross_node, cross_zone = (max(round(total - kept[level], 3), 0.0) for level in range(2))
    return Totals(
        nodes=list(
            map(NodeLoad, nodes.names, nodes.zones, cpu.tolist(), memory.tolist(), pods.tolist())
        ),
        evenness=float(cpu[nodes.open].mean() / peak) if peak else 1.0,
        empty_nodes=int((arrays.occupants == 0).sum()),
        bytes=total,
        cross_node_bytes=float(cross_node),
        cross_zone_bytes=float(cross_zone),
        local_share=float(kept[EVEN_SHARE] / total) if total else 0.0,
        monthly_cost=monthly_cost(model, float(cross_zone)),
    )


def routing_advice(model: Model, shares: Array) -> list[str]:
    """Where a Service's routing, and not placement, is what keeps traffic on the network."""
    graph = model.graph
    advice = []
    for level, name, crossing, farther in (
        (a.ZONE_LEVEL, "PreferSameZone", "zones", ("plain",)),
        (a.NODE_LEVEL, "PreferSameNode", "nodes", ("plain", "zone")),
    ):
        more = (shares[:, IF_PREFERRED + level] - shares[:, level]).clip(0)
        saved = np.bincount(graph.edges[:, 1], graph.rates * more)
        by_service: dict[str, float] = defaultdict(float)
        for server in np.argsort(-saved, kind="stable")[: np.count_nonzero(saved)].tolist():
            # Several servers may add up behind one Service, but the rest are too small to matter.
            if len(by_service) > _SERVICES_WEIGHED:
                break
            services = graph.serving(server)
            # Only a Service that kube-proxy serves, and that is not yet so near, can be mended.
            mendable = (s for s in services if not s.headless and s.routing in farther)
            if names := sorted({f"{each.namespace}/{each.name}" for each in mendable}):
                by_service[" and ".join(names)] += saved[server]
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
    placed = arrays.pods["shape"][arrays.pods["node"] != NOWHERE]
    replicas = np.bincount(placed, minlength=arrays.shapes.size)
    held = np.zeros((arrays.tenants.size, 2))
    np.add.at(held, arrays.shapes["tenant"], arrays.carried[:, 0, :2] * replicas[:, None])
    shares = (held / np.maximum(offered.sum(axis=1), 1e-9)).max(axis=1)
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
    busy = model.tenancy.busy
    ratios = shares[busy] / arrays.tenants["entitlement"][busy]
    if not ratios.any():
        return reports, 1.0
    return reports, float(ratios.sum() ** 2 / (len(busy) * (ratios @ ratios)))
