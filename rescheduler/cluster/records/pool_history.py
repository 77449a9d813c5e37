"""What the service has seen the pools of nodes do. It is a stored format, and times are Unix's."""

from collections.abc import Mapping

import msgspec

from rescheduler.cluster.decoding.wire import Wire

# In the ConfigMap of the plan. Every later release reads this key.
KEY = "pools.v1.json"


class PoolHistory(Wire, frozen=True):
    """How one pool has grown and shrunk, and how it has failed to."""

    watched_since: float
    # Its count of nodes, and when the newest of them was created.
    size: int
    newest: float
    # When a node last joined it and last left it, or 0.
    came: float = 0.0
    went: float = 0.0
    # Since when some node of it should go and none has, or 0.
    waiting_since: float = 0.0
    # The size at which it last failed to shrink, and how often it has without getting smaller.
    floor: int = 0
    setbacks: int = 0
    # Until when that counts as its least size.
    floor_until: float = 0.0
    # The nodes that we spared, and that kept their pods.
    stayed: tuple[str, ...] = ()


# By the pool's name.
PoolHistories = Mapping[str, PoolHistory]


def decoded(data: Mapping[str, str]) -> PoolHistories | None:
    """Returns the histories in a ConfigMap's data. What is unreadable is soon learned again."""
    try:
        return msgspec.json.decode(data.get(KEY, ""), type=dict[str, PoolHistory])
    except msgspec.DecodeError:
        return None
