"""Which tenant each namespace belongs to, and what each tenant is entitled to."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import get_args

import msgspec
import numpy as np

from rescheduler.cluster.selectors import Selector
from rescheduler.cluster.tenants import Mode, Tenant, TenantSpec
from rescheduler.cluster.wire import Labels
from rescheduler.config.policy import Policy
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.state.index import Census

PLATFORM = 0


@dataclass(slots=True, eq=False)
class Party:
    """A Tenant, a namespace that is in none, or the cluster's own machinery."""

    name: str
    spec: TenantSpec
    declared: bool
    weights: Array
    mode: str
    namespaces: list[str] = field(default_factory=list)
    pool: Array | None = None
    entitlement: float = 1.0
    # (reason, message) of whatever is wrong with it.
    problems: list[tuple[str, str]] = field(default_factory=list)


def claimants(tenants: Iterable[Tenant], namespace: str, labels: Labels) -> list[Tenant]:
    return [t for t in tenants if namespace in t.spec.namespaces or t.selector.matches(labels)]


class Tenancy:
    def __init__(self, census: Census, policy: Policy) -> None:
        self._census, self._policy = census, policy
        self._weights: dict[str, float] = msgspec.to_builtins(policy.weights)
        self.parties: list[Party] = []
        self._add("platform", TenantSpec(), declared=False)
        tenants = sorted(census.snapshot.tenants.values(), key=lambda tenant: tenant.name)
        declared = {tenant.name: self._add(tenant.name, tenant.spec, True) for tenant in tenants}
        self.of_namespace: dict[str, int] = {}
        # Namespaces that several Tenants claim. Their modes and budgets may differ, so pods stay.
        self.contested: dict[str, str] = {}
        busy = {shape.namespace for shape in census.shapes if not shape.platform}
        for name in sorted(busy | census.snapshot.namespaces.keys()):
            claims = claimants(tenants, name, census.namespace(name).labels)
            if len(claims) > 1:
                names = " and ".join(tenant.name for tenant in claims)
                self.contested[name] = f"the Tenants {names} claim namespace {name}; keep it in one"
                for tenant in claims:
                    problem = ("NamespaceConflict", self.contested[name])
                    self.parties[declared[tenant.name]].problems.append(problem)
            if len(claims) == 1:
                self.of_namespace[name] = declared[claims[0].name]
            elif name in busy:
                self.of_namespace[name] = self._add(f"namespace:{name}", TenantSpec(), False)
            else:
                continue
            self.parties[self.of_namespace[name]].namespaces.append(name)
        of_shape = [
            PLATFORM if shape.platform else self.of_namespace[shape.namespace]
            for shape in census.shapes
        ]
        self.of_shape = np.array(of_shape, np.int32)
        # A tenant that runs nothing takes no part in the sharing.
        running = set(of_shape) - {PLATFORM}
        self.busy = sorted(running)
        shares = sum(self.parties[t].spec.share for t in self.busy)
        for t, party in enumerate(self.parties[1:], 1):
            idle = 0 if t in running else party.spec.share
            party.entitlement = party.spec.share / (shares + idle)

    def _add(self, name: str, spec: TenantSpec, declared: bool) -> int:
        own = spec.weights or {}
        weights = np.array([own.get(key, value) for key, value in self._weights.items()])
        mode = max(self._policy.mode, spec.mode, key=get_args(Mode).index)
        party = Party(name, spec, declared, weights, mode)
        if not weights.any():
            party.problems.append(("NoWeights", "all its weights are 0; the cluster's are used"))
            party.weights = np.array(list(self._weights.values()))
        party.weights = party.weights / party.weights.sum()
        if spec.node_pool is not None:
            selector, nodes = Selector.of(spec.node_pool), self._census.nodes
            pool = nodes.labelled(selector.equal) & nodes.meeting(selector.expressions)
            if pool.any():
                party.pool = pool
            else:
                party.problems.append(("EmptyPool", "nodePool selects no node, and is ignored"))
        self.parties.append(party)
        return len(self.parties) - 1
