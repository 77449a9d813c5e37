"""The Tenant resource."""

from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta

from rescheduler.cluster.decoding.wire import Labels, Object, Record, Wire
from rescheduler.cluster.records.selectors import NOTHING, LabelSelector, Selector

# From the least cautious to the most.
Mode = Literal["auto", "approve", "observe"]


class TenantBudget(Wire, frozen=True):
    """A Tenant's own limits on moves of its pods. None is no limit."""

    concurrent: int | None = None
    per_hour: int | None = None


class TenantSpec(Wire, frozen=True):
    """A Tenant's namespaces, and the terms on which their pods are moved."""

    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    share: Annotated[float, Meta(gt=0)] = 1.0
    priority: int = 0
    weights: dict[str, Annotated[float, Meta(ge=0)]] | None = None
    budget: TenantBudget = TenantBudget()
    node_pool: LabelSelector | None = None
    mode: Mode = "auto"
    steer_new_pods: bool = False


class Tenant(Record, frozen=True):
    """The custom resource that groups namespaces under one share, budget and mode."""

    name: str
    spec: TenantSpec = TenantSpec()
    uid: str = ""
    generation: int = 0
    # Of its namespaces.
    selector: Selector = NOTHING


def claiming_tenants(resources: Iterable[Tenant], namespace: str, labels: Labels) -> list[Tenant]:
    """Returns the Tenants that claim a namespace, by its name or by its labels."""
    return [t for t in resources if namespace in t.spec.namespaces or t.selector.matches(labels)]


class WireTenant(Object, frozen=True):
    """A Tenant as the API server sends it."""

    spec: TenantSpec = TenantSpec()

    def record(self) -> Tenant:
        """Builds the record, with its namespace selector ready to match."""
        metadata, selector = self.metadata, Selector.of(self.spec.namespace_selector)
        return Tenant(metadata.name, self.spec, metadata.uid, metadata.generation, selector)
