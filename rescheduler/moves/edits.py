"""Every change that we make to a pod. The shipped admission policy allows these and no more."""

from collections.abc import Callable, Sequence

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.pods import Pod
from rescheduler.cluster.wire import Json
from rescheduler.kube.client import Api
from rescheduler.kube.failures import ApiError
from rescheduler.moves.lookups import live_pod
from rescheduler.webhook.steering import preferring

_TRIES = 5


async def _edit(
    api: Api, pod: Pod, change: Callable[[Json], Json | None], subresource: str = ""
) -> bool:
    """Reads the pod afresh and patches exactly what was read. False if it is gone or unchanged."""
    for retries in reversed(range(_TRIES)):
        live = await api.find(kinds.POD.path(pod.namespace, pod.name))
        if live is None or live["metadata"]["uid"] != pod.uid or not (patch := change(live)):
            return False
        patch.setdefault("metadata", {})["resourceVersion"] = live["metadata"]["resourceVersion"]
        try:
            await api.patch(kinds.POD.path(pod.namespace, pod.name, subresource), patch)
            break
        except ApiError as error:
            if error.status == 404:
                return False
            if error.status != 409 or not retries:
                raise
    return True


def _owners(live: Json, control: bool) -> list[Json]:
    return [
        owner | {"controller": control} if owner["kind"] == "ReplicaSet" else owner
        for owner in live["metadata"].get("ownerReferences") or ()
    ]


async def detach(api: Api, pod: Pod, move: str) -> bool:
    """Takes a pod from its ReplicaSet by swapping its template hash label. Returns if it did.

    The ReplicaSet makes a replacement, while the pod's Service still sends it traffic. The owner
    stays as a reference that does not control, so deleting the Deployment collects the pod.
    """

    def change(live: Json) -> Json | None:
        metadata = live["metadata"]
        labels = metadata.get("labels") or {}
        pinned = well_known.pin(metadata.get("annotations") or {}, labels)
        if pinned or well_known.TEMPLATE_HASH not in labels or "deletionTimestamp" in metadata:
            return None
        return {
            "metadata": {
                "labels": {
                    well_known.TEMPLATE_HASH: None,
                    well_known.DETACHED: labels[well_known.TEMPLATE_HASH],
                },
                "annotations": {well_known.MOVE: move},
                "ownerReferences": _owners(live, control=False),
            }
        }

    return await _edit(api, pod, change)


async def reattach(api: Api, pod: Pod, replacements: Sequence[Pod]) -> bool:
    """Gives a detached pod back to its ReplicaSet. Returns whether it did.

    The ReplicaSet then has a pod too many and must delete the replacement, so `replacements` first
    get the lowest deletion cost.
    """
    if await live_pod(api, pod.namespace, pod.name, pod.uid) is None:
        return False
    for each in replacements:
        try:
            await _set_deletion_cost(api, each, well_known.LOWEST_DELETION_COST)
        except ApiError:
            # A ReplicaSet drops a pod that is on no node first, whatever it costs.
            if each.node:
                raise

    def change(live: Json) -> Json | None:
        revision = (live["metadata"].get("labels") or {}).get(well_known.DETACHED)
        if revision is None or "deletionTimestamp" in live["metadata"]:
            return None
        return {
            "metadata": {
                "labels": {well_known.TEMPLATE_HASH: revision, well_known.DETACHED: None},
                "annotations": {well_known.MOVE: None},
                "ownerReferences": _owners(live, control=True),
            }
        }

    return await _edit(api, pod, change)


async def clear_deletion_cost(api: Api, pod: Pod) -> None:
    """Removes our deletion cost from a replacement that its ReplicaSet has kept after all."""
    await _set_deletion_cost(api, pod, None)


async def _set_deletion_cost(api: Api, pod: Pod, cost: str | None) -> None:
    def change(live: Json) -> Json | None:
        present = (live["metadata"].get("annotations") or {}).get(well_known.DELETION_COST)
        if (present == well_known.LOWEST_DELETION_COST) == (cost is not None):
            return None
        return {"metadata": {"annotations": {well_known.DELETION_COST: cost}}}

    await _edit(api, pod, change)


def _other_gates(live: Json) -> list[Json] | None:
    """Returns the pod's scheduling gates without ours, or None if ours is not among them."""
    gates = live["spec"].get("schedulingGates") or []
    others = [gate for gate in gates if gate["name"] != well_known.GATE]
    return None if others == gates else others


async def nominate(api: Api, pod: Pod, nodes: Sequence[tuple[str, int]]) -> bool:
    """Nominates the first of `nodes` for a gated pod, prefers them all, and lifts our gate.

    Each node comes with its weight. With none, the pod goes to the scheduler unsteered. Returns
    whether the gate was lifted.
    """

    def name_node(live: Json) -> Json | None:
        best = nodes[0][0] if nodes else None
        if _other_gates(live) is None or live["status"].get("nominatedNodeName") == best:
            return None
        return {"status": {"nominatedNodeName": best}}

    def lift(live: Json) -> Json | None:
        if (others := _other_gates(live)) is None:
            return None
        affinity = preferring(live, nodes)
        annotations: Json = {well_known.PREFERRED: ",".join(name for name, _ in nodes) or None}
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

    await _edit(api, pod, name_node, "status")
    return await _edit(api, pod, lift)
