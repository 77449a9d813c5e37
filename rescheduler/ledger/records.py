"""The ledger's stored format: one tally a day, and one of all time. Its size is bounded."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Self

import msgspec
from msgspec import Struct, field

from rescheduler.errors import UserError
from rescheduler.kube.installed import HISTORY

# Every later release reads this key.
KEY = "ledger.v1.json"
DAYS_KEPT = 90
DAY = 86400.0


class Tally(Struct, rename="camel"):
    """What some moves came to. Money is by the month, and traffic in bytes per second."""

    # By trigger, then by outcome. A move that only the cost called for has the trigger "cost".
    moves: dict[str, dict[str, int]] = field(default_factory=dict)
    nodes_emptied: int = 0
    nodes_removed: int = 0
    nodes_refilled: int = 0
    # Of the nodes whose price was known.
    predicted_node_saving: float = 0.0
    measured_node_saving: float = 0.0
    predicted_cross_zone_bytes: float = 0.0
    measured_cross_zone_bytes: float = 0.0
    predicted_traffic_saving: float = 0.0
    measured_traffic_saving: float = 0.0
    # The moves with a predicted saving across zones that has not been measured.
    unmeasured_moves: int = 0
    # The hours of each node that the profiles said would be hot, and those that were.
    predicted_hot_node_hours: float = 0.0
    measured_hot_node_hours: float = 0.0
    # The fall in the cluster cost: by Moves, each a restart, and by rollouts, which were free.
    gain_by_moves: float = 0.0
    gain_by_rollouts: float = 0.0
    # The new pods that kept an old pod's node, and that took a better one, with what those saved.
    pods_inherited: int = 0
    pods_improved: int = 0
    free_cross_zone_bytes: float = 0.0
    free_traffic_saving: float = 0.0

    def add(self, other: "Tally", sign: int = 1) -> None:
        """Adds another tally to this one, or with a `sign` of -1 takes it away."""
        for trigger, outcomes in other.moves.items():
            counts = Counter(self.moves.get(trigger))
            counts.update({outcome: sign * count for outcome, count in outcomes.items()})
            self.moves[trigger] = dict(+counts)
        for name in self.__struct_fields__[1:]:
            setattr(self, name, round(getattr(self, name) + sign * getattr(other, name), 6))

    @classmethod
    def of(cls, tallies: Iterable["Tally"]) -> Self:
        """Returns the sum of some tallies."""
        total = cls()
        for each in tallies:
            total.add(each)
        return total


class EmptiedNode(Struct, rename="camel"):
    """A node that our moves have emptied, and that has neither gone nor filled again."""

    at: float
    # Tells it from a later node of the same name.
    created: float
    monthly_cost: float


class Ledger(Struct, rename="camel"):
    """The tallies, and how far the Moves have been counted."""

    # By the date in UTC, as in "2026-01-31".
    days: dict[str, Tally] = field(default_factory=dict)
    total: Tally = field(default_factory=Tally)
    emptied: dict[str, EmptiedNode] = field(default_factory=dict)
    # The latest end of a Move that has been counted, and of one whose measurement has been.
    counted_until: float = 0.0
    measured_until: float = 0.0

    def enter(self, moment: float, tally: Tally, sign: int = 1) -> None:
        """Adds a tally to the day of a Unix time, and to the total."""
        self.days.setdefault(date_of(moment), Tally()).add(tally, sign)
        self.total.add(tally, sign)

    def since(self, moment: float) -> dict[str, Tally]:
        """Returns the days from that of a Unix time on, in order."""
        return {day: tally for day, tally in sorted(self.days.items()) if day >= date_of(moment)}


def date_of(moment: float) -> str:
    """Returns the date in UTC of a Unix time."""
    return datetime.fromtimestamp(moment, UTC).date().isoformat()


def decoded(data: dict[str, str]) -> Ledger:
    """Returns the ledger in a ConfigMap's data."""
    try:
        return msgspec.json.decode(data.get(KEY, "{}"), type=Ledger)
    except msgspec.DecodeError as error:
        raise UserError(
            f"The key {KEY} of the ConfigMap {HISTORY} is unreadable: {error}. "
            "Mend it, or delete the key to begin anew."
        ) from None
