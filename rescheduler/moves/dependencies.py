"""What all parts of a replica that work on moves are given."""

from collections.abc import Callable
from typing import NamedTuple

from rescheduler.config.policy import Policy
from rescheduler.kube.client import Api
from rescheduler.kube.informers import Mirror
from rescheduler.moves.pod_index import Roster
from rescheduler.moves.writer import Book
from rescheduler.planner.state.cache import Memo


class Tools(NamedTuple):
    api: Api
    mirror: Mirror
    roster: Roster
    book: Book
    policy: Callable[[], Policy]
    memo: Memo
