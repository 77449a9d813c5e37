"""Sums up the cluster as the model has it now: load, traffic, money and tenants' shares."""

import numpy as np

from rescheduler.cluster.records.telemetry import monthly_traffic_cost
from rescheduler.planner.costs.table import CRITERIA
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.kernels.traffic import EVEN_SHARE
from rescheduler.planner.model import Model
from rescheduler.planner.output.heat import hot_hours, node_use
from rescheduler.planner.output.result import NodeLoad, TenantReport, Totals


def monthly_cost(model: Model, cross_zone_bytes: float) -> float | None:
    """Prices a month of cross-zone traffic at this rate, or returns None if no price is set."""
    price = model.policy.traffic.price_per_gb
    return monthly_traffic_cost(cross_zone_bytes, price) if price else None


def paid_for(model: Model) -> Array:
    """Returns [N] bool: all nodes but the removable ones that the simulated moves have emptied."""
    autoscalers = model.autoscalers
    return np.asarray((model.arrays.occupants > 0) | ~autoscalers.occupied | ~autoscalers.removable)


def totals(model: Model, shares: Array) -> Totals:
    """Sums up the cluster's load and traffic. `shares` is the result of `edge_shares`."""
    arrays, nodes, rates = model.arrays, model.index.nodes, model.graph.rates
    cpu, memory = np.round(arrays.gauges[0, :2] * arrays.scale[:2], 6) + 0.0
    placed = arrays.pods["node"]
    pods = np.bincount(placed[placed != NOWHERE], minlength=len(nodes))
    total = float(rates.sum())
    kept = (rates[:, None] * shares).sum(axis=0)
    cross_node, cross_zone = (max(round(total - kept[level], 3), 0.0) for level in range(2))
    loads = cpu.tolist(), memory.tolist(), pods.tolist()
    prices = [price if price > 0 else None for price in model.node_prices.given.tolist()]
    hours = hot_hours(model).tolist()
    return Totals(
        nodes=list(
            map(NodeLoad, nodes.names, nodes.zones, *loads, prices, *node_use(model), hours)
        ),
        evenness=_evenness(model, cpu),
        empty_nodes=int((arrays.occupants == 0).sum()),
        bytes=total,
        cross_node_bytes=float(cross_node),
        cross_zone_bytes=float(cross_zone),
        local_share=float(kept[EVEN_SHARE] / total) if total else 0.0,
        monthly_cost=monthly_cost(model, float(cross_zone)),
        monthly_node_cost=model.node_prices.monthly(paid_for(model)),
        hot_node_hours=sum(hours) if model.daily.known else None,
    )


def _evenness(model: Model, load: Array) -> float:
    """Returns the mean of a load [N] over its peak, with each node held to its own pool's peak."""
    pool = model.pool_of
    if not (pool != NOWHERE).any():
        pool = np.where(model.index.nodes.open, 0, NOWHERE)
    load, pool = load[pool != NOWHERE], pool[pool != NOWHERE]
    peaks = np.zeros(pool.max(initial=0) + 1)
    np.maximum.at(peaks, pool, load)
    return float(load.sum() / peaks[pool].sum()) if peaks.any() else 1.0


def tenant_reports(model: Model, misplaced: Array) -> tuple[list[TenantReport], float]:
    """Returns a report for each tenant, and Jain's fairness index.

    The index is over each busy tenant's dominant share against its entitlement.
    """
    arrays = model.arrays
    offered = np.divide(
        1, arrays.scale[:2], np.zeros_like(arrays.scale[:2]), where=arrays.scale[:2] > 0
    )
    placed = arrays.pods["pod_class"][arrays.pods["node"] != NOWHERE]
    replicas = np.bincount(placed, minlength=arrays.classes.size)
    used = np.zeros((arrays.tenants.size, 2))
    np.add.at(used, arrays.classes["tenant"], arrays.carried[:, 0, :2] * replicas[:, None])
    shares = (used / np.maximum(offered.sum(axis=1), 1e-9)).max(axis=1)
    owners = arrays.classes["tenant"][arrays.pods["pod_class"][misplaced]]
    counts = np.bincount(owners, minlength=shares.size)
    reports = [
        TenantReport(
            tenant.name,
            tenant.declared,
            tenant.namespaces,
            round(float(shares[t]), 4),
            round(tenant.entitlement, 4),
            int(counts[t]),
            {
                each.key: round(float(w), 4)
                for each, w in zip(CRITERIA, tenant.weights, strict=True)
            },
            tenant.problems,
        )
        for t, tenant in enumerate(model.tenancy.tenants)
        if t
    ]
    busy = model.tenancy.busy
    ratios = shares[busy] / arrays.tenants["entitlement"][busy]
    if not ratios.any():
        return reports, 1.0
    return reports, float(ratios.sum() ** 2 / (len(busy) * (ratios @ ratios)))
