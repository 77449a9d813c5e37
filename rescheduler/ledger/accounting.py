"""Enters Moves, and the nodes that they empty, in the ledger: each once, whoever leads."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from rescheduler.cluster.records.moves import Move
from rescheduler.cluster.records.telemetry import monthly_traffic_cost
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.ledger.records import DAY, DAYS_KEPT, EmptiedNode, Ledger, Tally

# A node that is still there after so long was not removed because of us.
_AWAITED_FOR = 7 * DAY
_MOST_AWAITED = 2000


class Accountant:
    """Keeps a ledger current for one term of a leader.

    `view` is the cluster as the term begins. Its Moves are counted unless the ledger has them.
    """

    def __init__(self, ledger: Ledger, view: Snapshot, now: float) -> None:
        self.ledger = ledger
        # By UID, each Move as it was when it was last counted.
        self._counted = {
            move.metadata.uid: move if move.finished <= ledger.measured_until else _unmeasured(move)
            for move in _ended(view, now)
            if move.finished <= ledger.counted_until
        }
        # The nodes whose every pod is on its way. An autoscaler can be quicker than our next look.
        self._emptying: dict[str, EmptiedNode] = {}

    def update(
        self, view: Snapshot, monthly_costs: Mapping[str, float], price_per_gb: float, now: float
    ) -> None:
        """Enters what has happened since the last call. `monthly_costs` is by node."""
        ended = {move.metadata.uid: move for move in _ended(view, now)}
        self._counted = {uid: move for uid, move in self._counted.items() if uid in ended}
        left = {
            move.spec.origin
            for move in ended.values()
            if self._count(move, price_per_gb) and move.phase == "Succeeded" and not move.urgent
        }
        running = [move for move in view.moves.values() if move.running and not move.urgent]
        self._follow_nodes(view, left, running, monthly_costs, now)
        self.ledger.days = self.ledger.since(now - (DAYS_KEPT - 1) * DAY)

    def _count(self, move: Move, price_per_gb: float) -> bool:
        """Enters an ended Move, or corrects its entry. Returns whether it was new.

        One that has succeeded is measured later, and fails after all if its replacement does.
        """
        ledger, earlier = self.ledger, self._counted.get(move.metadata.uid)
        if earlier and earlier.status == move.status:
            return False
        if earlier:
            ledger.enter(earlier.finished, _tally(earlier, price_per_gb), -1)
        self._counted[move.metadata.uid] = move
        ledger.enter(move.finished, _tally(move, price_per_gb))
        ledger.counted_until = max(ledger.counted_until, move.finished)
        if move.status.traffic and move.status.traffic.measured_zone_gain is not None:
            ledger.measured_until = max(ledger.measured_until, move.finished)
        return earlier is None

    def _follow_nodes(
        self,
        view: Snapshot,
        left: set[str],
        running: list[Move],
        monthly_costs: Mapping[str, float],
        now: float,
    ) -> None:
        """Enters the nodes that Moves have just left empty, and what became of earlier ones."""
        ledger, origins = self.ledger, {move.spec.origin for move in running}
        pods = _occupants(view, left | origins | ledger.emptied.keys())
        on_their_way = {move.spec.pod_uid for move in running}
        earlier, self._emptying = self._emptying, {}
        for name in left | origins:
            node = view.nodes.get(name)
            if node is None and name in earlier:
                self._emptying[name] = earlier[name]
            elif node and pods[name] <= on_their_way:
                self._emptying[name] = EmptiedNode(now, node.created, monthly_costs.get(name, 0.0))
        for name in sorted(left & self._emptying.keys() - ledger.emptied.keys()):
            if not pods[name] and len(ledger.emptied) < _MOST_AWAITED:
                found = ledger.emptied[name] = self._emptying[name]
                tally = Tally(nodes_emptied=1, predicted_node_saving=found.monthly_cost)
                ledger.enter(found.at, tally)
        for name, found in list(ledger.emptied.items()):
            node = view.nodes.get(name)
            if node is None or node.created != found.created:
                tally = Tally(nodes_removed=1, measured_node_saving=found.monthly_cost)
                ledger.enter(found.at, tally)
            elif pods[name]:
                ledger.enter(found.at, Tally(nodes_refilled=1))
            elif now < found.at + _AWAITED_FOR:
                continue
            del ledger.emptied[name]


def _ended(view: Snapshot, now: float) -> list[Move]:
    """Lists the Moves that have ended, but for any whose date cannot be ours."""
    moves = (move.as_of(now) for move in view.moves.values())
    return [move for move in moves if not move.open and move.finished > 0]


def _tally(move: Move, price_per_gb: float) -> Tally:
    tally = Tally({move.spec.trigger or "cost": {move.phase.lower(): 1}})
    tally.gain_by_moves = (
        move.spec.gain if move.phase == "Succeeded" and not move.spec.trigger else 0.0
    )
    traffic = move.status.traffic
    if move.phase == "Succeeded" and traffic and traffic.predicted_zone_gain:
        tally.predicted_cross_zone_bytes = predicted = traffic.predicted_zone_gain
        tally.measured_cross_zone_bytes = measured = traffic.measured_zone_gain or 0.0
        tally.predicted_traffic_saving = monthly_traffic_cost(predicted, price_per_gb)
        tally.measured_traffic_saving = monthly_traffic_cost(measured, price_per_gb)
        tally.unmeasured_moves = int(traffic.measured_zone_gain is None)
    return tally


def _unmeasured(move: Move) -> Move:
    traffic = move.status.traffic and replace(move.status.traffic, measured_zone_gain=None)
    return replace(move, status=replace(move.status, traffic=traffic))


def _occupants(view: Snapshot, nodes: Collection[str]) -> dict[str, set[str]]:
    """Returns by node the UIDs of the pods that keep it from being empty."""
    found: dict[str, set[str]] = defaultdict(set)
    for pod in [pod for pod in view.pods.values() if pod.node in nodes] if nodes else ():
        if pod.alive and not pod.static and not pod.owner_traits.per_node:
            found[pod.node].add(pod.uid)
    return found
