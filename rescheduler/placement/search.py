"""The best sequence of moves that we can find."""

from rescheduler.placement.board import Board
from rescheduler.placement.kernels.arrays import Array
from rescheduler.placement.singles import Singles


def search(board: Board, limit: int | None, found: Array, *, only_beyond: bool = False) -> bool:
    if not only_beyond:
        Singles(board).run(limit, found)
    return False
