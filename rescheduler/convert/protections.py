"""Turns the evictors' protections into keys. Of several profiles, the strictest holds."""

from rescheduler.config.values import Duration
from rescheduler.convert.draft import Draft, duration
from rescheduler.convert.schema import Evictor
from rescheduler.errors import UserError

_CRITICAL_PRIORITY = 2_000_000_000
_HOLD = 'Keep them out with scope, or annotate them rescheduler.io/evict: "false".'
# The default protections that a policy can lift and we cannot.
_KEPT = {
    "DaemonSetPods": "pods of DaemonSets",
    "SystemCriticalPods": "system-critical pods",
    "FailedBarePods": "failed pods with no owner",
}
_CONVERTED = ("PodsWithLocalStorage", "PodsWithPVC", "PodsWithoutPDB", "PodsWithResourceClaims")


def seconds(text: str, key: str) -> float:
    """Parses a duration of the policy, or raises a UserError that names its key."""
    try:
        return Duration.parse(text)
    except ValueError as error:
        raise UserError(f"{key}: {error}") from None


def convert_protections(evictors: list[Evictor], draft: Draft) -> None:
    """Sets the keys that hold pods, and warns of each protection that no key can keep."""
    by_evictor = [each.protections() for each in evictors]
    held = set().union(*by_evictor)
    if ages := [seconds(each.min_pod_age, "minPodAge") for each in evictors if each.min_pod_age]:
        draft.set("minPodAge", duration(max(ages)))
    else:
        draft.note("minPodAge: here a pod stays for its first 5m, unless you set that key.")
    if (fewest := max(each.min_replicas for each in evictors)) > 1:
        draft.set("minReplicas", fewest)
    _storage(held, draft)
    if len({(e.min_pod_age, e.min_replicas, frozenset(e.protections())) for e in evictors}) > 1:
        draft.note("The profiles protect different pods. There is one config: the strictest holds.")
    if "PodsWithoutPDB" in held:
        draft.warn(
            "The policy protects pods with no PodDisruptionBudget (PodsWithoutPDB), and no key "
            f"here does. {_HOLD}"
        )
    for name, pods in _KEPT.items():
        if any(name not in each for each in by_evictor):
            draft.note(f"The policy may evict {pods}. Here they always stay.")
    if "PodsWithResourceClaims" in held:
        draft.note("PodsWithResourceClaims: those pods always stay.")
    for name in sorted(held - {*_KEPT, *_CONVERTED}):
        draft.unknown(f"The protection {name}")
    for evictor in evictors:
        _comment_on(evictor, draft)
    draft.note(
        "The descheduler evicts the pods of StatefulSets, Jobs, unknown owners and kube-system. "
        "Here they stay; allow.statefulSets frees the first."
    )


def _storage(held: set[str], draft: Draft) -> None:
    if "PodsWithPVC" in held:
        draft.set("allow.persistentVolumes", False, "PodsWithPVC: for claims of any storage class.")
    if "PodsWithLocalStorage" in held:
        comment = (
            "As in the policy, any emptyDir or hostPath holds its pod, even a sidecar's. Without "
            "this key, pods whose emptyDirs are only scratch space may move."
        )
        draft.set("allow.localStorage", False, comment)
    else:
        draft.set("allow.localStorage", True, "The policy evicts pods with local storage.")


def _comment_on(evictor: Evictor, draft: Draft) -> None:
    value, name = evictor.priority_threshold.value, evictor.priority_threshold.name
    if value is not None or name:
        threshold = name if value is None else value
        if name.startswith("system-") if value is None else value >= _CRITICAL_PRIORITY:
            draft.note("priorityThreshold: system-critical pods always stay.")
        else:
            draft.warn(
                f"The policy protects pods from the priority {threshold} up (priorityThreshold). "
                f"Here a priority below system-critical only makes a move dearer. {_HOLD}"
            )
    if evictor.node_fit:
        draft.note("nodeFit: always on.")
    if evictor.node_selector:
        draft.note(
            f"nodeSelector of DefaultEvictor ({evictor.node_selector}) is not converted. It names "
            "the nodes that nodeFit tries; scope.nodeSelector also limits those that pods leave."
        )
    if evictor.no_eviction_policy:
        draft.note("noEvictionPolicy: the annotation prefer-no-eviction always holds its pod.")
