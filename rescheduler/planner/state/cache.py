"""What one model worked out that the next can use again. It changes no result."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rescheduler.planner.state.grouping import NOTHING, Sorted
from rescheduler.planner.state.labels import Answers
from rescheduler.planner.state.nodes import Nodes
from rescheduler.planner.state.pod_classes import PodClass


@dataclass(slots=True)
class PlanningCache:
    """Threads may share one: each part says what it holds for, and is replaced whole."""

    sorted: Sorted = NOTHING
    answers: Mapping[str, Answers] = field(default_factory=dict)
    nodes: Nodes = field(default_factory=lambda: Nodes({}))
    # What all verdicts rest on, and each shape's own.
    verdicts: tuple[object, Mapping[PodClass, Any]] = (None, {})
