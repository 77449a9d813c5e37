"""The table of the cost's terms. A term is one unit and one line here."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rescheduler.cluster import kinds
from rescheduler.cluster.kinds import Kind
from rescheduler.planner.costs import constraints, criteria, other_terms
from rescheduler.planner.costs.availability import availability
from rescheduler.planner.costs.heat import heat
from rescheduler.planner.costs.terms import CostTerms
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.state.tenancy import Tenancy


class Term(NamedTuple):
    """A term of the cost. Its unit is given the term's place in `TERMS`."""

    # Its name in a move's `gains`, and for a criterion in `weights`.
    key: str
    enter: Callable[[CostTerms, int], None]
    # What a move that gains by it does, reading on from "it".
    does: str = ""
    # For a criterion: whether a higher value in its column is better.
    benefit: bool = False
    # It drops out if we may not read one of these.
    reads: frozenset[Kind] = frozenset()


_RBAC = frozenset({kinds.ROLE, kinds.CLUSTER_ROLE, kinds.ROLE_BINDING, kinds.CLUSTER_ROLE_BINDING})
# In the order of the config's `weights`.
CRITERIA = (
    Term("cpu", criteria.cpu_or_memory, "evens out CPU requests", benefit=True),
    Term("memory", criteria.cpu_or_memory, "evens out memory requests", benefit=True),
    Term("qos", criteria.qos, "eases overcommitted limits"),
    Term("priority", criteria.priority, "puts it further from preemption", benefit=True),
    Term("fairness", criteria.fairness, "brings its tenant nearer its fair share of the node"),
    Term("storage", criteria.storage, "evens out storage", benefit=True),
    Term(
        "quota",
        criteria.quota,
        "parts it from tenants that no quota bounds",
        reads=frozenset({kinds.QUOTA}),
    ),
    Term("rbac", criteria.rbac, "parts powerful service accounts from other tenants", reads=_RBAC),
    Term(
        "networkPolicy",
        criteria.network_policy,
        "parts pods of different tenants that can reach each other",
        reads=frozenset({kinds.NETWORK_POLICY}),
    ),
    Term("isolation", criteria.isolation, "improves its tenant's isolation"),
)
# Each `repair` names its own constraints. Availability comes last, since it must outweigh load.
TERMS = (
    *CRITERIA,
    Term("heat", heat, "cools its node"),
    Term("podSlots", other_terms.pod_slots, "evens out pod slots"),
    Term("traffic", other_terms.traffic, "brings it nearer the pods that it talks to"),
    Term("packing", other_terms.packing, "empties its node"),
    Term("repair", constraints.node_constraints),
    Term("repair", constraints.preferred_affinity),
    Term("repair", constraints.preferred_anti_affinity),
    Term("repair", constraints.soft_spread),
    Term("repair", availability),
)
BENEFIT = np.array([criterion.benefit for criterion in CRITERIA])


def criteria_weights(tenancy: Tenancy, unreadable: frozenset[Kind]) -> Array:
    """Returns [T, 10]: each tenant's weights, with 0 for the criteria that drop out."""
    readable = [not unreadable & criterion.reads for criterion in CRITERIA]
    return np.where(readable, [tenant.weights for tenant in tenancy.tenants], 0.0)


def apply_terms(terms: CostTerms) -> None:
    """Enters every term of the cost whose objects we may read."""
    for k, term in enumerate(TERMS):
        if not terms.index.snapshot.unreadable & term.reads:
            term.enter(terms, k)
