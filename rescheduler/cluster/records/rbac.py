"""Records of roles and bindings, reduced to who holds power over other people's pods."""

from msgspec import field

from rescheduler.cluster.decoding.wire import Labels, Object, Record, Wire
from rescheduler.cluster.records.selectors import LabelSelector, Selector

_WRITE = {"create", "update", "patch"}
# Rights that lead to other credentials or into other containers: (group, resources, verbs).
_POWERS = (
    ("", {"secrets"}, {"get", "list", "watch"}),
    ("", {"pods", "pods/ephemeralcontainers", "replicationcontrollers", "nodes"}, _WRITE),
    ("", {"pods/exec", "pods/attach", "nodes/proxy"}, {"get", "create"}),
    ("", {"serviceaccounts/token", "persistentvolumes"}, {"create"}),
    ("", {"users", "groups", "serviceaccounts"}, {"impersonate"}),
    ("apps", {"deployments", "daemonsets", "statefulsets", "replicasets"}, _WRITE),
    ("batch", {"jobs", "cronjobs"}, _WRITE),
    ("rbac.authorization.k8s.io", {"roles", "clusterroles"}, {"bind", "escalate"}),
    ("rbac.authorization.k8s.io", {"rolebindings", "clusterrolebindings"}, _WRITE),
    ("admissionregistration.k8s.io", {"mutatingwebhookconfigurations"}, _WRITE),
)


class Role(Record, frozen=True):
    """A Role or ClusterRole. It is `powerful` if it leads to others' credentials or containers."""

    labels: Labels
    powerful: bool
    aggregates: tuple[Selector, ...]


class _Rule(Wire, frozen=True):
    api_groups: tuple[str, ...] | None = None
    resources: tuple[str, ...] | None = None
    verbs: tuple[str, ...] | None = None
    resource_names: tuple[str, ...] | None = None

    def powerful(self) -> bool:
        def grants(granted: tuple[str, ...] | None, wanted: set[str]) -> bool:
            subresources = {f"*/{name.partition('/')[2]}" for name in wanted if "/" in name}
            return not (wanted | subresources | {"*"}).isdisjoint(granted or ())

        return not self.resource_names and any(
            grants(self.api_groups, {group})
            and grants(self.resources, resources)
            and grants(self.verbs, verbs)
            for group, resources, verbs in _POWERS
        )


class _Aggregation(Wire, frozen=True):
    cluster_role_selectors: tuple[LabelSelector, ...] = ()


class WireRole(Object, frozen=True):
    """A Role or ClusterRole as the API server sends it."""

    rules: tuple[_Rule, ...] | None = None
    aggregation_rule: _Aggregation = _Aggregation()

    def record(self) -> Role:
        """Builds the record, reducing the rules to whether any of them is powerful."""
        return Role(
            self.metadata.label_set,
            any(rule.powerful() for rule in self.rules or ()),
            tuple(map(Selector.of, self.aggregation_rule.cluster_role_selectors)),
        )


class Binding(Record, frozen=True):
    """A RoleBinding or ClusterRoleBinding: a role, and the subjects that hold it."""

    # The role's key: "namespace/name" of a Role, or the name of a ClusterRole.
    role: str
    # User and group names. A service account stands under its user name.
    users: tuple[str, ...]
    groups: tuple[str, ...]


class _Reference(Wire, frozen=True):
    kind: str = ""
    name: str = ""
    namespace: str = ""


class WireBinding(Object, frozen=True):
    """A RoleBinding or ClusterRoleBinding as the API server sends it."""

    role: _Reference = field(default=_Reference(), name="roleRef")
    subjects: tuple[_Reference, ...] | None = None

    def record(self) -> Binding:
        """Builds the record, turning each service account into its user name."""
        here = self.metadata.namespace_or_default
        subjects = self.subjects or ()
        return Binding(
            f"{here}/{self.role.name}" if self.role.kind == "Role" else self.role.name,
            tuple(
                each.name if each.kind == "User" else user_name(each.namespace or here, each.name)
                for each in subjects
                if each.kind != "Group"
            ),
            tuple(each.name for each in subjects if each.kind == "Group"),
        )


def user_name(namespace: str, service_account: str) -> str:
    """Returns the user name under which a service account authenticates."""
    return f"system:serviceaccount:{namespace}:{service_account}"
