"""Decides which tenant each namespace belongs to, and what each tenant is entitled to."""

from dataclasses import dataclass, field
from itertools import compress
from operator import attrgetter
from typing import get_args

import msgspec
import numpy as np

from rescheduler.cluster.records.selectors import Selector
from rescheduler.cluster.records.tenants import Mode, TenantSpec, claiming_tenants
from rescheduler.config.policy import Policy
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.state.index import ClusterIndex

PLATFORM = 0


@dataclass(slots=True, eq=False)
class EffectiveTenant:
    """A tenant as planned for: a Tenant, a namespace in none, or the cluster's own machinery."""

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


class Tenancy:
    """The cluster's tenants, and the tenant of each namespace and pod class."""

    def __init__(self, index: ClusterIndex, policy: Policy) -> None:
        self._index, self._policy = index, policy
        self._weights: dict[str, float] = msgspec.to_builtins(policy.weights)
        self.tenants: list[EffectiveTenant] = []
        self._add("platform", TenantSpec(), declared=False)
        resources = sorted(index.snapshot.tenants.values(), key=lambda tenant: tenant.name)
        declared = {tenant.name: self._add(tenant.name, tenant.spec, True) for tenant in resources}
        self.of_namespace: dict[str, int] = {}
        # Namespaces that several Tenants claim. Their modes and budgets may differ, so pods stay.
        self.contested: dict[str, str] = {}
        platform, spans = (
            index.columns.named("platform", attrgetter("platform"), bool),
            index.labels.spans,
        )
        tenanted = (
            np.add.reduceat(~platform, [span.start for span in spans.values()]) if spans else ()
        )
        busy = set(compress(spans, tenanted))
        for name in sorted(busy | index.snapshot.namespaces.keys()):
            claims = claiming_tenants(resources, name, index.namespace(name).labels)
            if len(claims) > 1:
                names = " and ".join(tenant.name for tenant in claims)
                self.contested[name] = f"the Tenants {names} claim namespace {name}; keep it in one"
                for tenant in claims:
                    problem = ("NamespaceConflict", self.contested[name])
                    self.tenants[declared[tenant.name]].problems.append(problem)
            if len(claims) == 1:
                self.of_namespace[name] = declared[claims[0].name]
            elif name in busy:
                self.of_namespace[name] = self._add(f"namespace:{name}", TenantSpec(), False)
            else:
                continue
            self.tenants[self.of_namespace[name]].namespaces.append(name)
        of_span = np.array([self.of_namespace.get(name, PLATFORM) for name in spans], np.int32)
        self.of_class = np.repeat(of_span, list(map(len, spans.values())))
        self.of_class[platform] = PLATFORM
        # A tenant that runs nothing takes no part in the sharing.
        running = set(np.flatnonzero(np.bincount(self.of_class)).tolist()) - {PLATFORM}
        self.busy = sorted(running)
        shares = sum(self.tenants[t].spec.share for t in self.busy)
        for t, each in enumerate(self.tenants[1:], 1):
            idle = 0 if t in running else each.spec.share
            each.entitlement = each.spec.share / (shares + idle)

    def _add(self, name: str, spec: TenantSpec, declared: bool) -> int:
        own = spec.weights or {}
        weights = np.array([own.get(key, value) for key, value in self._weights.items()])
        mode = max(self._policy.mode, spec.mode, key=get_args(Mode).index)
        each = EffectiveTenant(name, spec, declared, weights, mode)
        if not weights.any():
            each.problems.append(("NoWeights", "all its weights are 0; the cluster's are used"))
            each.weights = np.array(list(self._weights.values()))
        each.weights = each.weights / each.weights.sum()
        if spec.node_pool is not None:
            selector, nodes = Selector.of(spec.node_pool), self._index.nodes
            pool = nodes.labelled(selector.equal) & nodes.meeting(selector.expressions)
            if pool.any():
                each.pool = pool
            else:
                each.problems.append(("EmptyPool", "nodePool selects no node, and is ignored"))
        self.tenants.append(each)
        return len(self.tenants) - 1
