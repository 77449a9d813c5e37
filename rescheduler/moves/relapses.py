"""Watches replacements after their Moves have succeeded, since Ready may not last."""

from collections.abc import Iterator

from rescheduler.cluster.records.moves import Move
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.moves.observation import on_dead_node

WATCHED_FOR = 300.0
# A pod that is not Ready for less than this has only failed a probe.
_BLIP = 10.0


class Relapses:
    """Finds the succeeded Moves whose replacements have failed since."""

    def __init__(self) -> None:
        self._watched: set[str] = set()
        # By the replacement's UID.
        self._unready_since: dict[str, float] = {}

    def note(self, move: Move) -> None:
        """Watches a Move that is new or has changed, if it has succeeded."""
        if move.phase == "Succeeded":
            self._watched.add(move.key)

    def find(self, view: Snapshot, probation: float, now: float) -> Iterator[tuple[Move, str]]:
        """Yields each such Move, with the message for its status."""
        earlier, self._unready_since = self._unready_since, {}
        for key in sorted(self._watched):
            move = view.moves.get(key)
            if move is None or move.phase != "Succeeded" or now - move.finished > WATCHED_FOR:
                self._watched.remove(key)
                continue
            if now < move.finished:
                continue
            pod = view.pods.get(f"{move.namespace}/{move.status.replacement}")
            if pod is None or pod.uid != move.status.replacement_uid:
                continue
            if pod.serving or pod.terminating or on_dead_node(pod, view.nodes):
                continue
            since = self._unready_since[pod.uid] = earlier.get(pod.uid, now)
            if pod.failing or pod.finished or now - since >= min(probation, _BLIP):
                after = f"{max(since - move.finished, 1):.0f} s after the move"
                yield move, f"its replacement {pod.name} stopped serving {after}"
