"""What the page shows, as the data that its script draws. A pair is (before, after)."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from rescheduler.cluster.decoding.wire import Json
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.planner import (
    Crossings,
    NodeLoad,
    Plan,
    PlannedMove,
    Totals,
    crossings,
    zone_names,
)
from rescheduler.report.findings import other_advice, worth_doing
from rescheduler.report.heat_lines import heat_sentences
from rescheduler.report.refusals import grouped

# Every node and move is on the page. These two lists could be far longer, with little in the tail.
MOST_PAIRS = 5000
MOST_REFUSED = 2000
_MOST_BROKEN = 20
_MOST_SPELLS = 5
_MOST_WEAK_POINTS = 50


def contents(plan: Plan, snapshot: Snapshot) -> Json:
    """Builds the data that the page's script draws."""
    zones = zone_names(snapshot.nodes.values())
    loads = list(zip(plan.before.nodes, plan.after.nodes, strict=True))
    return {
        "scored": plan.scored,
        "misplaced": plan.misplaced,
        "before": _sums(plan.before),
        "after": _sums(plan.after),
        "bill": (plan.before.monthly_bill, plan.after.monthly_bill),
        "worthDoing": worth_doing(plan),
        "routing": plan.routing,
        "worstPlaced": plan.worst_placed,
        "heat": plan.heat and {"hot": plan.heat.hot, "lines": heat_sentences(plan, _MOST_SPELLS)},
        "heldNodes": plan.held_nodes,
        "warnings": [*plan.warnings, *(str(each) for each in plan.broken[:_MOST_BROKEN])],
        "weakPoints": [str(each) for each in plan.weak_points[:_MOST_WEAK_POINTS]],
        "advice": other_advice(plan),
        "nodes": [_node(old, new, snapshot, zones) for old, new in loads],
        "zones": list(_zones(loads, snapshot, zones)),
        "traffic": _traffic(*crossings(snapshot, plan.moves)),
        "tenants": list(_tenants(plan)),
        "criteria": next((list(a.criteria) for m in plan.moves for a in m.alternatives), []),
        "moves": [_move(move) for move in plan.moves],
        "refused": [
            {
                "code": group.code,
                "count": len(group.pods),
                "misplaced": group.misplaced,
                "pods": [(each.pod, each.reason, each.gain) for each in group.pods[:MOST_REFUSED]],
            }
            for group in grouped(plan.refused)
        ],
    }


def _sums(totals: Totals) -> Json:
    sums: Json = msgspec.to_builtins(msgspec.structs.replace(totals, nodes=[]))
    del sums["nodes"]
    return sums


def _node(old: NodeLoad, new: NodeLoad, snapshot: Snapshot, zones: dict[str, str]) -> Json:
    return {
        "name": old.node,
        "zone": zones[old.node],
        "closed": snapshot.nodes[old.node].closed,
        "cpu": (round(old.cpu, 4), round(new.cpu, 4)),
        "memory": (round(old.memory, 4), round(new.memory, 4)),
        "pods": (old.pods, new.pods),
        "cpuUse": (old.cpu_use, new.cpu_use),
        "memoryUse": (old.memory_use, new.memory_use),
    }


def _zones(
    loads: list[tuple[NodeLoad, NodeLoad]], snapshot: Snapshot, zones: dict[str, str]
) -> Iterator[Json]:
    def share(nodes: Sequence[NodeLoad], resource: str) -> float:
        """Of all that the zone offers, so a large node counts for more than a small one."""
        sizes = [dict(snapshot.nodes[each.node].allocatable).get(resource, 0) for each in nodes]
        used = sum(getattr(each, resource) * size for each, size in zip(nodes, sizes, strict=True))
        return round(float(used) / max(sum(sizes), 1), 4)

    members = defaultdict(list)
    for old, new in loads:
        members[zones[old.node]].append((old, new))
    for name, pairs in sorted(members.items()):
        both = list(zip(*pairs, strict=True))
        yield {
            "name": name,
            "nodes": len(pairs),
            "cpu": [share(nodes, "cpu") for nodes in both],
            "memory": [share(nodes, "memory") for nodes in both],
            "pods": [sum(each.pods for each in nodes) for nodes in both],
        }


def _traffic(old: Crossings, new: Crossings) -> Json:
    def weight(pair: tuple[str, str]) -> tuple[float, ...]:
        return (
            round(max(old.across_zones[pair], new.across_zones[pair])),
            round(max(old.across_nodes[pair], new.across_nodes[pair])),
            old.total[pair],
        )

    return {
        "count": len(old.total),
        "pairs": [
            {
                "client": pair[0],
                "server": pair[1],
                "total": round(old.total[pair]),
                "nodes": (round(old.across_nodes[pair]), round(new.across_nodes[pair])),
                "zones": (round(old.across_zones[pair]), round(new.across_zones[pair])),
            }
            for pair in sorted(old.total, key=weight, reverse=True)[:MOST_PAIRS]
        ],
        "zones": [
            (*pair, round(old.by_zone.get(pair, 0)), round(new.by_zone.get(pair, 0)))
            for pair in sorted(old.by_zone.keys() | new.by_zone.keys())
        ],
    }


def _tenants(plan: Plan) -> Iterator[Json]:
    moves = Counter(move.tenant for move in plan.moves)
    for tenant in sorted(plan.tenants, key=lambda each: -each.dominant_share):
        yield {
            "name": tenant.name,
            "namespaces": tenant.namespaces,
            "holds": tenant.dominant_share,
            "entitled": tenant.entitlement,
            "misplaced": tenant.misplaced,
            "moves": moves[tenant.name],
        }


def _move(move: PlannedMove) -> Json:
    return {
        "pod": move.pod,
        "from": move.origin,
        "to": move.target,
        "tenant": move.tenant,
        "method": move.method,
        "gain": move.gain,
        "gains": move.gains,
        "saved": move.cross_node_bytes_saved,
        "reason": move.reason,
        "group": move.group if move.grouped else None,
        # As rows, since the criteria's names would otherwise be most of the file.
        "matrix": [
            (a.node, list(a.criteria.values()), a.closeness, a.traffic_score, a.score, a.gain)
            for a in move.alternatives
        ],
    }
