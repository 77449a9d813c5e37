"""`objective: pack`: empties whole nodes, for an autoscaler to remove."""

import numpy as np

from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.search.simulation import Board


def pack(board: Board, limit: int | None) -> None:
    """A node is started on only if every pod that keeps it can leave, within the limit."""
    arrays, model = board.arrays, board.model
    occupies = arrays.shapes["occupies"][arrays.pods["shape"]]
    # A node that has just taken pods comes last, so that few pods move twice.
    filled: set[int] = set()
    # The fewest evictions first, and of those the least load.
    for node in np.lexsort((_fullness(board), arrays.occupants)).tolist():
        pods = np.flatnonzero((arrays.pods["node"] == node) & occupies)
        start = len(board.steps)
        if not pods.size or node in filled or not model.movable[pods].all():
            continue
        if limit is not None and start + pods.size > limit:
            break
        size = arrays.carried[arrays.pods["shape"][pods], 0, :2].max(axis=1)
        largest_first = pods[np.argsort(-size, kind="stable")].tolist()
        if all(_rehouse(board, p) for p in largest_first) and board.profit(start) > 0:
            filled.update(step.target for step in board.steps[start:])
        else:
            board.undo(start)


def _fullness(board: Board) -> Array:
    return np.asarray((board.arrays.gauges[0, :2] * board.arrays.scale[:2]).max(axis=0))


def _rehouse(board: Board, p: int) -> bool:
    """To the fullest good node. The score would choose the emptiest, which is the next to go."""
    arrays = board.arrays
    # Requests are checked by fit. Measured use must not pass what the node has, either.
    load = arrays.gauges[0, :2] + arrays.carried[board.model.shape_index(p), 0, :2, None]
    bearable = (load * arrays.scale[:2] <= 1 + 1e-9).all(axis=0)
    near, _ = board.near_best(p, bearable & (arrays.occupants > 0))
    return board.move_to_first(p, near[np.argsort(-_fullness(board)[near], kind="stable")])
