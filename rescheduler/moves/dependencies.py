"""The objects that all parts of a replica that work on moves share."""

from collections.abc import Callable
from typing import NamedTuple

from rescheduler.cluster.store.successions import Successions
from rescheduler.config.policy import Policy
from rescheduler.kube.client import Api
from rescheduler.kube.informers import InformerCache
from rescheduler.moves.pod_index import PodIndex
from rescheduler.moves.writer import MoveWriter
from rescheduler.planner import PlanningCache
from rescheduler.runtime.clock import Clock
from rescheduler.runtime.conditional_lock import ConditionalLock
from rescheduler.telemetry.pause import Pauses


class Dependencies(NamedTuple):
    """A replica's API client, caches, Move writer, current config and clock, passed as one."""

    api: Api
    informers: InformerCache
    pod_index: PodIndex
    successions: Successions
    writer: MoveWriter
    policy: Callable[[], Policy]
    # Snapshots carry its last answer. Whoever starts a move refreshes it first.
    pauses: Pauses
    cache: PlanningCache
    # Whoever builds a model of the cluster holds this, and takes its snapshot under it.
    planning: ConditionalLock
    clock: Clock
