"""Rollouts, and asking the webhook what it would do to a new pod."""

import uuid

from rescheduler.cluster import kinds, well_known
from rescheduler.sandbox.objects import namespace, pod
from rescheduler.sandbox.observer import serving
from tests.kit.service import edit, eventually, uids_of

STEERED = namespace("default", {well_known.STEER_NEW_PODS: "true"})
# Every pod is too young to move, so where it runs is where it was first put, and only an opt-in
# steers it there.
UNMOVED = {"minPodAge": "1h", "keepPlacement": False}


async def admitted(box, app="probe", namespace="default", labels=None):
    """The first pod of the app's next ReplicaSet, as a dry run would store it."""
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{app}-next", "uid": "next"}
    metadata = {
        "name": "probe",
        "labels": labels,
        "ownerReferences": [owner | {"controller": True}],
    }
    body = {"metadata": metadata, "spec": pod("probe")["spec"]}
    return await box.api.request("POST", kinds.POD.path(namespace), body, params={"dryRun": "All"})


async def gated(box):
    return "schedulingGates" in (await admitted(box))["spec"]


async def foreseen(box, app, node):
    notes = (await admitted(box, app))["metadata"].get("annotations", {})
    return notes.get(well_known.PREFERRED, "").split(",")[0] == node


async def roll_out(box, app):
    """Returns the new pods, once they have replaced the old."""
    old = await uids_of(box, app)
    template = {"metadata": {"annotations": {"release": uuid.uuid4().hex}}}
    await edit(box, kinds.DEPLOYMENT, app, {"spec": {"template": template}})

    async def replaced():
        pods = await box.pods("default", app=app)
        fresh = all(serving(each) and each["metadata"]["uid"] not in old for each in pods)
        return pods if fresh and len(pods) == len(old) else None

    return await eventually(replaced, f"the rollout of {app}")
