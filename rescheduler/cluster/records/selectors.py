"""Label selectors, node selector terms, taints and tolerations."""

import re
from collections.abc import Iterable, Mapping
from typing import Self

from rescheduler.cluster.decoding.sharing import shared, shared_set
from rescheduler.cluster.decoding.wire import Labels, Record, Wire

# The two parts of each kind of affinity.
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

_INTEGER = re.compile(r"[+-]?[0-9]{1,18}")
# A toleration compares only numbers with no plus sign and no leading zero.
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]*")


class Requirement(Wire, frozen=True):
    """One expression of a label or node selector: a key, an operator and values."""

    key: str
    operator: str
    values: tuple[str, ...] | None = None

    def accepts(self, value: str | None) -> bool:
        """Whether a label's value, or its absence, meets this. An unknown operator never does."""
        values = self.values or ()
        match self.operator:
            case "In":
                return value in values
            case "NotIn":
                return value not in values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None and len(values) == 1:
                if _INTEGER.fullmatch(value) and _INTEGER.fullmatch(values[0]):
                    ahead = int(value) - int(values[0])
                    return ahead > 0 if self.operator == "Gt" else ahead < 0
        return False


class LabelSelector(Wire, frozen=True):
    """A label selector as the API server sends it."""

    match_labels: dict[str, str] | None = None
    match_expressions: tuple[Requirement, ...] | None = None


class Selector(Record, frozen=True, cache_hash=True):
    """A hashable label selector. With no terms it selects everything."""

    equal: Labels = frozenset()
    expressions: frozenset[Requirement] = frozenset()

    @classmethod
    def of(cls, wire: LabelSelector | None) -> "Selector":
        """Converts a selector from its wire form. A missing one selects nothing."""
        if wire is None:
            return NOTHING
        return cls(frozenset((wire.match_labels or {}).items())).narrowed(
            wire.match_expressions or ()
        )

    def narrowed(self, requirements: Iterable[Requirement]) -> Self:
        """Returns a selector that also demands these requirements."""
        equal, expressions = set(self.equal), set(self.expressions)
        for each in requirements:
            if each.operator == "In" and each.values and len(each.values) == 1:
                equal.add((each.key, each.values[0]))
            else:
                expressions.add(each)
        return type(self)(shared_set(frozenset(equal)), shared(frozenset(expressions)))

    def matches(self, labels: Labels) -> bool:
        """Whether an object with these labels is selected."""
        if not self.equal <= labels:
            return False
        if not self.expressions:
            return True
        values = dict(labels)
        return all(each.accepts(values.get(each.key)) for each in self.expressions)

    def reads(self, key: str) -> bool:
        """Whether any of its terms looks at the label `key`."""
        return any(name == key for name, _ in self.equal) or any(
            each.key == key for each in self.expressions
        )


EVERYTHING = Selector()
NOTHING = Selector(expressions=frozenset({Requirement("", "In", ())}))


class NodeTerm(Wire, frozen=True):
    """A node selector term, all of whose requirements must hold. With none it matches no node."""

    match_expressions: tuple[Requirement, ...] | None = None
    match_fields: tuple[Requirement, ...] | None = None


class NodeSelector(Wire, frozen=True):
    """A required node affinity, of whose terms any one must hold."""

    node_selector_terms: tuple[NodeTerm, ...] | None = None


class Taint(Wire, frozen=True):
    """A taint on a node."""

    key: str
    effect: str
    value: str = ""


class Toleration(Wire, frozen=True):
    """A pod's toleration of taints."""

    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None

    def tolerates(self, taint: Taint) -> bool:
        """Whether it matches the taint's key, value and effect."""
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            plain = _PLAIN_INTEGER.fullmatch(self.value) and _PLAIN_INTEGER.fullmatch(taint.value)
            return bool(plain) and Requirement("", self.operator, (self.value,)).accepts(
                taint.value
            )
        return self.operator == "Exists" or (
            self.operator in ("", "Equal") and self.value == taint.value
        )


def name_is(node: str) -> Mapping[str, object]:
    """Builds the requirement by which we name a node in a pod's affinity."""
    return {"key": "metadata.name", "operator": "In", "values": [node]}
