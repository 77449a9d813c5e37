"""The breakers, which halt moves after too many misses: a tenant's first, and last the cluster's.

They are read from Moves, so they survive a restart.
"""

from collections import defaultdict
from collections.abc import Sequence

from rescheduler.cluster.records.moves import MISSES, Move
from rescheduler.planner.model import Model


def tenant_of(model: Model, move: Move) -> str:
    """Returns the tenant that a Move's namespace belongs to. Its `spec.tenant` could name any."""
    t = model.tenancy.of_namespace.get(move.namespace)
    return f"namespace:{move.namespace}" if t is None else model.tenancy.tenants[t].name


class Breakers:
    """When each breaker lets a trial move through. It is 0, or absent, for one that is closed.

    A success closes a breaker.
    """

    def __init__(self, model: Model) -> None:
        config = model.policy.budgets.breaker

        def until(recent: Sequence[Move], tripped: bool) -> float:
            missed = tripped and recent[-1].phase in MISSES
            return recent[-1].finished + config.pause if missed else 0.0

        by_tenant: dict[str, list[Move]] = defaultdict(list)
        for move in model.history.conclusive:
            by_tenant[tenant_of(model, move)].append(move)
        self.tenants: dict[str, float] = {}
        for name, moves in by_tenant.items():
            misses = sum(move.phase in MISSES for move in moves[-config.of_last :])
            if moment := until(moves, misses >= config.misses):
                self.tenants[name] = moment
        # Only what has taken a pod away speaks against all moves. A tenant counts once however
        # often it misses, and so does a bad node.
        recent = [move for move in model.history.conclusive if move.status.disrupted]
        missed = [move for move in recent[-config.of_last :] if move.phase in MISSES]
        tenants = {tenant_of(model, move) for move in missed}
        causes = {m.spec.target if m.status.blame == "node" else m.key for m in missed}
        self.cluster = until(recent, min(len(tenants), len(causes)) >= max(config.misses, 2))
