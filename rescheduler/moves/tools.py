"""What all parts of a replica that work on moves are given."""

from collections.abc import Callable
from typing import NamedTuple

from rescheduler.config.policy import Policy
from rescheduler.kube.client import Api
from rescheduler.kube.mirror import Mirror
from rescheduler.moves.book import Book
from rescheduler.moves.roster import Roster
from rescheduler.placement.memo import Memo


class Tools(NamedTuple):
    api: Api
    mirror: Mirror
    roster: Roster
    book: Book
    policy: Callable[[], Policy]
    memo: Memo
