"""The cache that saves one cycle from repeating the work of the last. It changes no result."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from rescheduler.planner.state.columns import Column
from rescheduler.planner.state.flows import NumberedFlows
from rescheduler.planner.state.grouping import NOTHING, PodGrouping
from rescheduler.planner.state.labels import LabelIndex
from rescheduler.planner.state.nodes import Nodes
from rescheduler.planner.state.pod_classes import PodClass


@dataclass(slots=True)
class PlanningCache:
    """What one model worked out that the next can use again.

    Threads may share one: each part records what it is valid for, and is replaced whole.
    """

    grouping: PodGrouping = NOTHING
    labels: LabelIndex | None = None
    nodes: Nodes = field(default_factory=lambda: Nodes({}))
    flows: NumberedFlows = field(default_factory=NumberedFlows)
    columns: dict[object, Column] = field(default_factory=dict)
    # What all verdicts rest on, and each pod class's own verdict.
    verdicts: tuple[object, Mapping[PodClass, Any]] = (None, {})

    def copy(self) -> "PlanningCache":
        """Returns a cache that starts from this one, and leaves it as it is."""
        return replace(self, columns=self.columns.copy())
