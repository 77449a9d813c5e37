"""What all parts of a replica that work on moves are given."""

from collections.abc import Callable
from typing import NamedTuple

from rescheduler.config.policy import Policy
from rescheduler.kube.client import Api
from rescheduler.kube.informers import InformerCache
from rescheduler.moves.pod_index import PodIndex
from rescheduler.moves.writer import MoveWriter
from rescheduler.planner import PlanningCache


class Dependencies(NamedTuple):
    api: Api
    informers: InformerCache
    pod_index: PodIndex
    writer: MoveWriter
    policy: Callable[[], Policy]
    cache: PlanningCache
