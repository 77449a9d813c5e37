"""Measured flows as arrays."""

from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from rescheduler.cluster.records.telemetry import End, Flow


class NumberedFlows:
    """Some flows, with a number for each distinct end."""

    def __init__(self, flows: Sequence[Flow] = ()) -> None:
        self.flows = flows
        both = [*map(itemgetter(0), flows), *map(itemgetter(1), flows)]
        self.ends: list[End] = list(dict.fromkeys(both))
        number = {end: e for e, end in enumerate(self.ends)}
        # [flows] each.
        numbers = np.fromiter(map(number.get, both), int)
        self.source, self.destination = numbers[: len(flows)], numbers[len(flows) :]
        self.rates = np.fromiter(map(itemgetter(2), flows), float)
        # Each end's "namespace/name", and its kind.
        self.keys = [f"{namespace}/{name}" for namespace, name, _ in self.ends]
        self.kinds = np.array([end.kind for end in self.ends], str)
