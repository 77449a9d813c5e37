"""The Tenant resource."""

from typing import Annotated, Literal

from msgspec import Meta

from rescheduler.cluster.selectors import NOTHING, LabelSelector, Selector
from rescheduler.cluster.wire import Object, Record, Wire

# From the least cautious to the most.
Mode = Literal["auto", "approve", "observe"]


class TenantBudget(Wire, frozen=True):
    concurrent: int | None = None
    per_hour: int | None = None


class TenantSpec(Wire, frozen=True):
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
    name: str
    spec: TenantSpec = TenantSpec()
    uid: str = ""
    generation: int = 0
    # Of its namespaces.
    selector: Selector = NOTHING


class WireTenant(Object, frozen=True):
    spec: TenantSpec = TenantSpec()

    def record(self) -> Tenant:
        metadata, selector = self.metadata, Selector.of(self.spec.namespace_selector)
        return Tenant(metadata.name, self.spec, metadata.uid, metadata.generation, selector)
