"""Measures what succeeded Moves turned out to save, once a window of traffic has followed them."""

from collections.abc import Iterator

from msgspec.structs import replace

from rescheduler.cluster.records.moves import Move, MoveTraffic
from rescheduler.planner.kernels.arrays import NOWHERE
from rescheduler.planner.kernels.state import place
from rescheduler.planner.locality import crossing_bytes
from rescheduler.planner.model import Model


def measured(model: Model) -> Iterator[tuple[Move, MoveTraffic]]:
    """Yields each succeeded Move that is due, with the traffic that it saved. Each is due once."""
    if model.index.snapshot.traffic.state != "fresh":
        return
    succeeded = [move for move in model.history.conclusive if move.phase == "Succeeded"]
    due = {
        move.key: (move, traffic, workload)
        for move in succeeded
        if (traffic := move.status.traffic) and traffic.measured_gain is None
        if model.now >= move.finished + model.policy.traffic.window
        if (workload := model.index.workload(move.workload))
    }
    if not due:
        return
    first = min(move.finished for move, _, _ in due.values())
    across_zones = _zone_gains(model, [move for move in succeeded if move.finished >= first])
    for move, traffic, workload in due.values():
        gain = round(traffic.before - crossing_bytes(model, workload).nodes, 1)
        zone_gain = across_zones.get(move.key) if traffic.predicted_zone_gain else None
        yield move, replace(traffic, measured_gain=gain, measured_zone_gain=zone_gain)


def _zone_gains(model: Model, moves: list[Move]) -> dict[str, float]:
    """Returns by key what each Move takes off the bytes across zones, at today's rates.

    It undoes the Moves in the model, the last first. So a flow that two of them have shortened is
    not counted twice, and neither a busier nor a quieter hour is put down to them.
    """
    gains, undone, nodes = {}, [], model.index.nodes
    in_zone = {zone: n for n, zone in enumerate(nodes.zones)}
    for move in reversed(moves):
        workload, traffic = model.index.workload(move.workload), move.status.traffic
        if workload is None or traffic is None:
            continue
        # The origin may have been removed since.
        origin = nodes.row_of.get(move.spec.origin, in_zone.get(traffic.origin_zone, NOWHERE))
        target = nodes.row_of.get(move.spec.target, NOWHERE)
        p = next((p for p in model.index.rows_of(workload) if model.node(p) == target), None)
        if p is None or NOWHERE in (origin, target):
            continue
        after, reserved = crossing_bytes(model, workload), model.arrays.pods["reserved_node"][p]
        undone.append((p, target, int(reserved)))
        place(model.arrays, p, origin, int(reserved))
        gains[move.key] = round(crossing_bytes(model, workload).zones - after.zones, 1)
    for step in reversed(undone):
        place(model.arrays, *step)
    return gains
