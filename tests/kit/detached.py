"""What a detached pod looks like, told apart with none of the service's code."""


def detach(pod, workload):
    """Edits a built pod as a surge would."""
    metadata, above = pod["metadata"], workload["metadata"]
    [replica_set] = metadata["ownerReferences"]
    controller = {key: workload[key] for key in ("apiVersion", "kind")}
    controller |= {"name": above["name"], "uid": above.get("uid", ""), "controller": True}
    metadata["ownerReferences"] = [replica_set | {"controller": False}, controller]
    metadata["annotations"] = metadata.get("annotations", {}) | {"rescheduler.io/move": "surge"}


def is_detached(pod):
    """Whether a ReplicaSet owns the pod without controlling it, as in every release."""
    owners = pod["metadata"].get("ownerReferences", ())
    return any(each["kind"] == "ReplicaSet" and not each.get("controller") for each in owners)
