"""Says what we believe of each pool of nodes, and why."""

from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.planner.output.result import PoolBelief
from rescheduler.planner.state.node_pools import NodePools
from rescheduler.planner.state.nodes import Nodes


def pool_beliefs(snapshot: Snapshot, policy: Policy, now: float) -> list[PoolBelief]:
    """Lists the pools by name. It looks at no pod, and needs no compiled kernel."""
    return described(NodePools(snapshot, Nodes(snapshot.nodes), policy, now))


def described(pools: NodePools) -> list[PoolBelief]:
    """Returns the pools as a plan lists them."""
    return [
        PoolBelief(
            each.name,
            each.rows.size,
            each.autoscaler,
            max(each.rows.size - each.least, 0) * each.shrinks,
            each.reason,
        )
        for each in pools.pools
    ]
