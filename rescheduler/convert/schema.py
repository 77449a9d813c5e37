"""The descheduler's policy as of its release 0.36, with the older v1alpha1 and its Helm values."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

Count = Annotated[int, Meta(ge=0, le=999_999_999)]
NamespaceName = Annotated[str, Meta(pattern=r"\A[a-z0-9]([-a-z0-9]*[a-z0-9])?\Z")]


class Part(Struct, frozen=True, rename="camel"):
    """A mapping in a policy."""


class Namespaces(Part, frozen=True):
    """The namespaces in which a strategy evicts."""

    include: tuple[NamespaceName, ...] = ()
    exclude: tuple[NamespaceName, ...] = ()


class Requirement(Part, frozen=True):
    """One condition of a label selector."""

    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()


class LabelSelector(Part, frozen=True):
    """A Kubernetes label selector."""

    match_labels: dict[str, str] = field(default_factory=dict)
    match_expressions: tuple[Requirement, ...] = ()

    def requirements(self) -> list[Requirement]:
        """Lists all its conditions in one form."""
        equal = (Requirement(key, "In", (value,)) for key, value in self.match_labels.items())
        return [*equal, *self.match_expressions]


class OwnerKinds(Part, frozen=True):
    """The kinds of owner whose pods PodLifeTime evicts."""

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()


class EvictionLimits(Part, frozen=True):
    """LowNodeUtilization's own limit."""

    node: Count | None = None


class StrategyArgs(Part, frozen=True):
    """The arguments of all strategies together. Those typed `Any` only get a comment."""

    namespaces: Namespaces = Namespaces()
    evictable_namespaces: Namespaces = Namespaces()
    label_selector: LabelSelector = LabelSelector()
    exclude_owner_kinds: tuple[str, ...] = ()
    owner_kinds: OwnerKinds = OwnerKinds()
    eviction_limits: EvictionLimits = EvictionLimits()
    pod_restart_threshold: Count | None = None
    max_pod_life_time_seconds: Count | None = None
    min_pod_lifetime_seconds: Count | None = None
    states: tuple[str, ...] = ()
    pod_status_phases: tuple[str, ...] = ()
    conditions: Any = None
    exit_codes: Any = None
    reasons: Any = None
    including_init_containers: Any = None
    including_ephemeral_containers: Any = None
    thresholds: Any = None
    target_thresholds: Any = None
    use_deviation_thresholds: Any = None
    number_of_nodes: Any = None
    metrics_utilization: Any = None
    eviction_modes: Any = None
    node_affinity_type: Any = None
    include_prefer_no_schedule: Any = None
    excluded_taints: tuple[str, ...] = ()
    included_taints: Any = None
    constraints: Any = None
    include_soft_constraints: Any = None
    topology_balance_node_fit: Any = None


class PriorityThreshold(Part, frozen=True):
    """The priority, or its class, from which pods are protected."""

    value: int | None = None
    name: str = ""


class PodProtections(Part, frozen=True):
    """The protections that a policy adds to the default ones, or takes away."""

    extra_enabled: tuple[str, ...] = ()
    default_disabled: tuple[str, ...] = ()
    config: Any = None


class Switches(Part, frozen=True):
    """The older way to choose protections, which v1alpha1 has at its top level."""

    evict_local_storage_pods: bool = False
    evict_daemon_set_pods: bool = False
    evict_system_critical_pods: bool = False
    evict_failed_bare_pods: bool = False
    ignore_pvc_pods: bool = False
    ignore_pods_without_pdb: bool = field(default=False, name="ignorePodsWithoutPDB")


class Evictor(Switches, frozen=True):
    """The arguments of DefaultEvictor, which decides which pods a profile may evict."""

    node_selector: str = ""
    label_selector: LabelSelector = LabelSelector()
    namespace_label_selector: LabelSelector = LabelSelector()
    priority_threshold: PriorityThreshold = PriorityThreshold()
    node_fit: bool = False
    min_replicas: Count = 0
    min_pod_age: str = ""
    no_eviction_policy: str = ""
    pod_protections: PodProtections = PodProtections()

    def protections(self) -> set[str]:
        """Returns the protections in force. `podProtections`, if used, overrides the switches."""
        default = {
            "PodsWithLocalStorage": not self.evict_local_storage_pods,
            "DaemonSetPods": not self.evict_daemon_set_pods,
            "SystemCriticalPods": not self.evict_system_critical_pods,
            "FailedBarePods": not self.evict_failed_bare_pods,
        }
        extra = {
            "PodsWithPVC": self.ignore_pvc_pods,
            "PodsWithoutPDB": self.ignore_pods_without_pdb,
        }
        listed = self.pod_protections
        if listed.extra_enabled or listed.default_disabled:
            return {*default, *listed.extra_enabled} - {*listed.default_disabled}
        return {name for name, on in (default | extra).items() if on}


class PluginConfig(Part, frozen=True):
    """A plugin's name and its arguments, whose type depends on the name."""

    name: str
    args: dict[str, Any] = field(default_factory=dict)


class Named(Part, frozen=True):
    """A plugin in a list, as some of the descheduler's docs write it."""

    name: str


class PluginSet(Part, frozen=True):
    """The plugins at one extension point."""

    enabled: tuple[str | Named, ...] | str = ()
    disabled: tuple[str, ...] | str = ()

    def names(self) -> list[str]:
        """Lists the plugins that are enabled and not also disabled by name."""
        off = (self.disabled,) if isinstance(self.disabled, str) else self.disabled
        on = (self.enabled,) if isinstance(self.enabled, str) else self.enabled
        names = (each if isinstance(each, str) else each.name for each in on)
        return [name for name in names if name not in off]


class Profile(Part, frozen=True):
    """A set of plugins that run together."""

    name: str = ""
    plugin_config: tuple[PluginConfig, ...] = ()
    plugins: dict[str, PluginSet] = field(default_factory=dict)


class Prometheus(Part, frozen=True):
    """A Prometheus that gives measured use."""

    url: str = ""
    auth_token: Any = None


class MetricsProvider(Part, frozen=True):
    """A source of measured use."""

    source: str = ""
    prometheus: Prometheus = Prometheus()


class OldParams(Part, frozen=True):
    """The parameters of a strategy in v1alpha1 that later went to DefaultEvictor."""

    threshold_priority: int | None = None
    threshold_priority_class_name: str = ""
    node_fit: bool = False


class OldStrategy(Part, frozen=True):
    """A strategy in v1alpha1."""

    enabled: bool = False
    weight: Any = None
    params: dict[str, Any] = field(default_factory=dict)


class Policy(Part, frozen=True):
    """What both versions of a DeschedulerPolicy have."""

    api_version: str = ""
    kind: str = ""
    metadata: Any = None
    node_selector: str = ""
    max_no_of_pods_to_evict_per_node: Count | None = None
    max_no_of_pods_to_evict_per_namespace: Count | None = None
    max_no_of_pods_to_evict_total: Count | None = None
    eviction_failure_event_notification: Any = None
    grace_period_seconds: int | None = None
    metrics_collector: Any = None
    metrics_providers: tuple[MetricsProvider, ...] = ()


class PolicyV1alpha1(Policy, frozen=True):
    """A policy of strategies, less its `Switches`."""

    strategies: dict[str, OldStrategy] = field(default_factory=dict)


class PolicyV1alpha2(Policy, frozen=True):
    """A policy of profiles."""

    profiles: tuple[Profile, ...] = ()


class ChartValues(Part, frozen=True):
    """The values of the descheduler's Helm chart that say when and whether it evicts."""

    kind: str = "CronJob"
    schedule: str = ""
    time_zone: str = ""
    suspend: bool = False
    descheduling_interval: str = ""
    cmd_options: dict[str, Any] = field(default_factory=dict)
