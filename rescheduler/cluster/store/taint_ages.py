"""When we first saw each taint, since most do not say when they were added."""

from collections.abc import Callable, Mapping

from rescheduler.cluster.records.nodes import Node
from rescheduler.cluster.records.selectors import Taint


class TaintAges:
    """Notes when each node got each of its taints, as a listener of the store."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._seen: dict[tuple[str, Taint], float] = {}

    def note(self, old: object, new: object) -> None:
        """Notes the taints that a node has gained, and forgets those that it has lost."""
        if isinstance(old or new, Node):
            before, after = _taints(old), _taints(new)
            for key in before - after:
                self._seen.pop(key, None)
            self._seen.update(dict.fromkeys(after - before, self._clock()))

    def seen(self) -> Mapping[tuple[str, Taint], float]:
        """Returns `Snapshot.taints_seen`, which later events leave alone."""
        return self._seen.copy()


def _taints(node: object) -> set[tuple[str, Taint]]:
    return {(node.name, taint) for taint in node.taints} if isinstance(node, Node) else set()
