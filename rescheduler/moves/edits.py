"""Every change that we make to a pod. The shipped admission policy allows these and no more."""

from collections.abc import Callable, Sequence

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.decoding.wire import Json, label
from rescheduler.cluster.owners import traits
from rescheduler.cluster.records.pods import Pod
from rescheduler.kube.client import Api
from rescheduler.kube.evictions import Eviction, evict
from rescheduler.kube.failures import ApiError
from rescheduler.moves.lookups import live_hash_label, live_owner
from rescheduler.webhook.steering import preferring

_TRIES = 5
_GATE_LABEL = "/metadata/labels/" + well_known.GATE.replace("/", "~1")
# The rank of an old pod whose successor has gone to another node.
FIRST_OUT = -1
# From a pod's JSON to a merge patch, or to None if there is nothing to do.
_Change = Callable[[Json], Json | None]


async def _edit(api: Api, pod: Pod, change: _Change, live: Json | None = None) -> bool:
    """Reads the pod afresh and patches exactly what was read. False if it is gone or unchanged.

    `live` is the pod as the API server has just given it.
    """
    for retries in reversed(range(_TRIES)):
        live = live or await api.find(kinds.POD.path(pod.namespace, pod.name))
        if live is None or live["metadata"]["uid"] != pod.uid:
            return False
        try:
            if patch := change(live):
                await _patch(api, live, patch)
            return bool(patch)
        except ApiError as error:
            if error.status != 404 and (error.status != 409 or not retries):
                raise
        live = None
    return False


async def _patch(api: Api, live: Json, patch: Json) -> Json:
    metadata = live["metadata"]
    patch.setdefault("metadata", {})["resourceVersion"] = metadata["resourceVersion"]
    return await api.patch(kinds.POD.path(metadata["namespace"], metadata["name"]), patch)


def _controlled_by(live: Json, controller: Json) -> list[Json]:
    """Returns a pod's owner references, with this one as the controller."""
    present = live["metadata"].get("ownerReferences") or ()
    others = [each for each in present if each["uid"] != controller["uid"]]
    demoted = [each | {"controller": False} if each.get("controller") else each for each in others]
    return [*demoted, controller | {"controller": True}]


def _controller(live: Json) -> Json | None:
    owners = live["metadata"].get("ownerReferences") or ()
    return next((each for each in owners if each.get("controller")), None)


async def detach(api: Api, pod: Pod, move: str, mark: tuple[str, str] | None = None) -> bool:
    """Takes a pod from its ReplicaSet, by making its workload the controller. Returns if it did.

    The ReplicaSet makes a replacement. No label changes, so Services, policies and budgets select
    the pod as before, and since it has a controller, nobody adopts it and `kubectl drain` takes it.
    `mark` is an annotation for its autoscaler, which the pod gets unless it has one of that key.
    """
    replica_set = await live_owner(api, pod.namespace, pod.owner)
    if replica_set is None or (workload := _controller(replica_set)) is None:
        return False
    reference = {key: workload[key] for key in ("apiVersion", "kind", "name", "uid")}

    def change(live: Json) -> Json | None:
        metadata = live["metadata"]
        pinned = well_known.pin(metadata.get("annotations") or {}, metadata.get("labels") or {})
        owned = (_controller(live) or {}).get("uid") == replica_set["metadata"]["uid"]
        if pinned or not owned or "deletionTimestamp" in metadata:
            return None
        marks = {well_known.MOVE: move}
        if mark and mark[0] not in (metadata.get("annotations") or {}):
            marks |= {mark[0]: mark[1], well_known.REPLACED: "=".join(mark)}
        owners = _controlled_by(live, reference)
        return {"metadata": {"annotations": marks, "ownerReferences": owners}}

    return await _edit(api, pod, change)


async def reattach(api: Api, pod: Pod) -> bool:
    """Gives a detached pod back to its ReplicaSet. Returns whether it did.

    The ReplicaSet then has a pod too many, so first `give_up` the one that it should delete. If it
    has been deleted, the pod is evicted: it would have gone with it.
    """
    if (origin := pod.detached_from) is None:
        return False
    if not traits(origin.kind).revision:
        return await evict(api, pod.namespace, pod.name, pod.uid) is Eviction.ACCEPTED
    labels: Json = {}
    if revision := label(pod.labels, well_known.HASH_PUT_ASIDE):
        labels = {await live_hash_label(api, pod): revision, well_known.HASH_PUT_ASIDE: None}

    def change(live: Json) -> Json | None:
        owners = live["metadata"].get("ownerReferences") or ()
        kept = [each for each in owners if not each.get("controller")]
        detached = any(each["uid"] == origin.uid for each in kept)
        if not detached or "deletionTimestamp" in live["metadata"]:
            return None
        owners = [o | {"controller": True} if o["uid"] == origin.uid else o for o in kept]
        ours = well_known.set_for_autoscaler(live["metadata"].get("annotations") or {})
        marks = dict.fromkeys(filter(None, (well_known.MOVE, well_known.REPLACED, ours)))
        return {"metadata": {"labels": labels, "annotations": marks, "ownerReferences": owners}}

    return await _edit(api, pod, change)


async def give_up(api: Api, pod: Pod) -> bool:
    """Gives a pod the lowest deletion cost, so that its ReplicaSet deletes it first."""

    def change(live: Json) -> Json | None:
        present = live["metadata"].get("annotations") or {}
        if well_known.OWN_DELETION_COST in present:
            return None
        marks = {
            well_known.DELETION_COST: well_known.LOWEST_DELETION_COST,
            well_known.OWN_DELETION_COST: present.get(well_known.DELETION_COST, ""),
        }
        return {"metadata": {"annotations": marks}}

    return await _edit(api, pod, change)


async def keep(api: Api, pod: Pod) -> bool:
    """Puts back the deletion cost of a pod that we gave up, unless another has set it since."""

    def change(live: Json) -> Json | None:
        present = live["metadata"].get("annotations") or {}
        if well_known.OWN_DELETION_COST not in present:
            return None
        marks: Json = {well_known.OWN_DELETION_COST: None}
        if present.get(well_known.DELETION_COST) == well_known.LOWEST_DELETION_COST:
            marks[well_known.DELETION_COST] = present[well_known.OWN_DELETION_COST] or None
        return {"metadata": {"annotations": marks}}

    return await _edit(api, pod, change)


async def rank(api: Api, pod: Pod, cost: int) -> bool:
    """Gives a pod a deletion cost that is marked as ours, or with 0 takes ours off.

    A cost that somebody else has set stays, as does that of a rollback.
    """

    def change(live: Json) -> Json | None:
        present = live["metadata"].get("annotations") or {}
        found, ours = present.get(well_known.DELETION_COST), present.get(well_known.RANK)
        wanted = str(cost) if cost else None
        if (
            well_known.OWN_DELETION_COST in present
            or found not in (None, ours)
            or ours == wanted == found
        ):
            return None
        marks = dict.fromkeys((well_known.DELETION_COST, well_known.RANK), wanted)
        return {"metadata": {"annotations": marks}}

    return await _edit(api, pod, change)


def _other_gates(live: Json) -> list[Json] | None:
    """Returns the pod's scheduling gates without ours, or None if ours is not among them."""
    gates = live["spec"].get("schedulingGates") or []
    others = [gate for gate in gates if gate["name"] != well_known.GATE]
    return None if others == gates else others


async def nominate(
    api: Api, pod: Pod, nodes: Sequence[tuple[str, int]], *, prefer: bool = True
) -> bool:
    """Nominates the first of `nodes` for a gated pod, prefers them all, and lifts our gate.

    Each node comes with its weight. With none, the pod goes to the scheduler unsteered. Without
    `prefer` it gets the nomination alone. Returns whether the gate was lifted.
    """
    preferred = nodes if prefer else ()

    def lift(live: Json) -> Json | None:
        if (others := _other_gates(live)) is None:
            return None
        affinity = preferring(live, preferred)
        annotations: Json = {well_known.PREFERRED: ",".join(name for name, _ in preferred) or None}
        # A merge patch keeps what it does not name.
        node_affinity = dict.fromkeys(
            (live["spec"].get("affinity") or {}).get("nodeAffinity") or ()
        )
        node_affinity |= affinity.get("nodeAffinity", {})
        patch = {"nodeAffinity": node_affinity if "nodeAffinity" in affinity else None}
        return {
            "metadata": {
                "labels": {well_known.GATE: None},
                "annotations": annotations if nodes else annotations | {well_known.MOVE: None},
            },
            "spec": {"schedulingGates": others or None, "affinity": patch if affinity else None},
        }

    best = nodes[0][0] if nodes else None
    if not best and not pod.nominated:
        return await _edit(api, pod, lift)
    # One request does for a read and a write, and changes nothing unless the pod is still gated.
    patch = [
        {"op": "test", "path": "/metadata/uid", "value": pod.uid},
        {"op": "test", "path": _GATE_LABEL, "value": "true"},
        {"op": "add", "path": "/status/nominatedNodeName", "value": best or ""},
    ]
    try:
        live = await api.patch(kinds.POD.path(pod.namespace, pod.name, "status"), patch)
    except ApiError as error:
        # A test that fails is answered with 422, and no cause.
        if error.status != 404 and (error.status != 422 or error.causes):
            raise
        live = None
    return await _edit(api, pod, lift, live)
