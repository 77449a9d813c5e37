"""The node affinity that we write into a pod, and how it is taken out again."""

from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

from rescheduler.cluster import well_known
from rescheduler.cluster.decoding.wire import Json
from rescheduler.cluster.records.selectors import PREFERRED, REQUIRED, name_is


class Hint(NamedTuple):
    """How to steer one pod: nodes to prefer or require, whether to gate it, and its Move."""

    # Nodes with weights from 1 to 100.
    preferred: Sequence[tuple[str, int]] = ()
    required: Sequence[str] = ()
    gate: bool = False
    move: str = ""


def preferring(pod: Json, nodes: Sequence[tuple[str, int]]) -> Json:
    """Returns the pod's affinity, with these preferences in place of any that we gave it before."""
    earlier = (pod["metadata"].get("annotations") or {}).get(well_known.PREFERRED, "").split(",")
    ours = [{"matchFields": [name_is(name)]} for name in earlier]
    affinity: Json = deepcopy(pod["spec"].get("affinity") or {})
    node_affinity = affinity.pop("nodeAffinity", None) or {}
    terms = [
        term for term in node_affinity.pop(PREFERRED, None) or () if term["preference"] not in ours
    ]
    # Karpenter provides for a pod by its heaviest preference alone, and that must stay its own.
    # Among equals it takes the first.
    most = max((term["weight"] for term in terms), default=101) - 1
    terms += [
        {"weight": max(weight * most // 100, 1), "preference": {"matchFields": [name_is(name)]}}
        for name, weight in nodes
    ]
    if terms:
        node_affinity[PREFERRED] = terms
    return affinity | ({"nodeAffinity": node_affinity} if node_affinity else {})


def _require(affinity: Json, nodes: Sequence[str]) -> None:
    """Narrows the required node affinity to these nodes.

    Terms are ORed and a name takes one value, so each term is copied for each node.
    """
    node_affinity = affinity.setdefault("nodeAffinity", {})
    own = (node_affinity.get(REQUIRED) or {}).get("nodeSelectorTerms")
    # An empty term matches no node, and would begin to if we added a name to it.
    terms = [term for term in own if any(term.values())] if own else [{}]
    node_affinity[REQUIRED] = {
        "nodeSelectorTerms": [
            term | {"matchFields": [*(term.get("matchFields") or ()), name_is(name)]}
            for term in terms
            for name in nodes
        ]
        or own
    }


def json_patch(pod: Json, hint: Hint) -> list[Json]:
    """Builds the JSON patch that writes a hint into a pod that is being created."""
    metadata, spec = pod["metadata"], pod["spec"]
    affinity = preferring(pod, hint.preferred)
    if hint.required:
        _require(affinity, hint.required)
    annotations = {
        well_known.MOVE: hint.move,
        well_known.PREFERRED: ",".join(name for name, _ in hint.preferred),
        well_known.REQUIRED: ",".join(hint.required),
        well_known.STEERED: "true" if hint.gate else "",
    }
    # Marks that a template has copied from an earlier pod give way to ours.
    own = {k: v for k, v in (metadata.get("annotations") or {}).items() if k not in annotations}
    values: Json = {
        "/spec/affinity": affinity,
        "/metadata/annotations": own | {key: value for key, value in annotations.items() if value},
    }
    if hint.gate:
        values["/spec/schedulingGates"] = [
            *(spec.get("schedulingGates") or ()),
            {"name": well_known.GATE},
        ]
        values["/metadata/labels"] = (metadata.get("labels") or {}) | {well_known.GATE: "true"}
    return [{"op": "add", "path": path, "value": value} for path, value in values.items() if value]


def names_nodes(template: Json) -> bool:
    """Whether a pod template itself prefers a node by name, as our hints do."""
    node_affinity = (template["spec"].get("affinity") or {}).get("nodeAffinity") or {}
    return any(term["preference"].get("matchFields") for term in node_affinity.get(PREFERRED) or ())
