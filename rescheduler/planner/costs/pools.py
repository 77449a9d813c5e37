"""Node pools, within each of which load should be even, and the level at which it would be.

Nothing here depends on where the movable pods are, so no move changes what counts as even.
"""

import numpy as np

from rescheduler.planner.kernels.arrays import NOWHERE, Array

# Only the heaviest kinds of pod decide where one pool ends and the next begins.
_MOST_KINDS = 64


class Pools:
    """A partition of the nodes that pods can use, by which pods can use them.

    `usable` [kinds, N] has the nodes of each kind of pod, and `kind_of` [C] each class's kind or
    NOWHERE. `fixed` [P] marks the pods that stay for good. `size` [C] and `capacity` [N] are in
    mean nodes.
    """

    def __init__(
        self, usable: Array, kind_of: Array, pods: Array, fixed: Array, size: Array, capacity: Array
    ) -> None:
        self._usable, self._kind_of = usable, kind_of
        placed = pods["node"] != NOWHERE
        fixed = fixed | ~np.append(usable.any(axis=1), False)[kind_of[pods["pod_class"]]]
        self._fixed = pods[placed & fixed]
        self._free = np.bincount(pods["pod_class"][placed & ~fixed], minlength=kind_of.size)
        # [N]: each node's pool, the fullest first, or NOWHERE if no pod can use it.
        self.of_node = self._partition(*self._loads(size), capacity)
        self.count = int(self.of_node.max(initial=NOWHERE)) + 1
        # A kind of pod that can use several pools belongs in the emptiest.
        self._pool_of_kind = np.where(usable, self.of_node, NOWHERE).max(axis=1, initial=NOWHERE)

    def _loads(self, load: Array) -> tuple[Array, Array]:
        """Sums a load [C]: that of each kind's movable pods, and the fixed one of each node."""
        kinds, nodes = self._usable.shape
        movable = np.bincount(self._kind_of + 1, load * self._free, kinds + 1)[1:]
        return movable, np.bincount(self._fixed["node"], load[self._fixed["pod_class"]], nodes)

    def _partition(self, movable: Array, fixed: Array, capacity: Array) -> Array:
        """Splits off, again and again, the nodes that are fullest with pods that have no others."""
        heaviest = np.argsort(-movable, kind="stable")[:_MOST_KINDS]
        heaviest = heaviest[movable[heaviest] > 0]
        usable, movable = self._usable[heaviest], movable[heaviest]
        left = self._usable.any(axis=0)
        pool = np.full(left.size, NOWHERE)
        while left.any():
            own = usable & left
            sets = np.vstack([left, own[own.any(axis=1)]]).astype(np.float32)
            confined = own.astype(np.float32) @ (1 - sets).T == 0
            density = ((movable * own.any(axis=1)) @ confined + sets @ fixed) / np.maximum(
                sets @ capacity, 1e-9
            )
            fullest = sets[np.argmax(density >= density.max() * (1 - 1e-6))] > 0
            pool[fullest] = pool.max() + 1
            left = left & ~fullest
        return pool

    def level(self, load: Array, capacity: Array) -> Array:
        """Returns [N]: the share of each node that a load [C] would fill if it were even.

        The movable pods of a pool fill its nodes like water, above the pods that stay.
        """
        movable, fixed = self._loads(load)
        poured = np.bincount(self._pool_of_kind + 1, movable, self.count + 1)[1:]
        levels = np.zeros(self.count)
        for k in range(self.count):
            nodes = np.flatnonzero((self.of_node == k) & (capacity > 0))
            nodes = nodes[np.argsort(fixed[nodes] / capacity[nodes], kind="stable")]
            filled = (poured[k] + np.cumsum(fixed[nodes])) / np.cumsum(capacity[nodes])
            levels[k] = filled.min() if nodes.size else 0.0
        # A node in no pool can only be left, which pays once it is fuller than any pool.
        return np.asarray(np.append(levels, levels.max(initial=0.0))[self.of_node])
