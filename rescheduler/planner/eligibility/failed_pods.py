"""Finds the failed pods that `triggers.failedPods` removes. They run nothing, so it is no move."""

from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.records.podspec import LOCAL_VOLUMES
from rescheduler.config.policy import Allow
from rescheduler.planner.eligibility.facts import Facts
from rescheduler.planner.eligibility.triggers import Context
from rescheduler.planner.state.workloads import controller_of, head_of


def failed_pods(facts: Facts, context: Context) -> list[Pod]:
    """Lists the pods that have been Failed for longer than the config keeps them, oldest first.

    A bare pod or a Job's is the only record of what happened, and stays.
    """
    if not (kept := context.policy.triggers.failed_pods):
        return []
    failed = (pod for pod in facts.snapshot.pods.values() if pod.phase == "Failed")
    free = (pod for pod in failed if not _holds_storage(pod, context.policy.allow))
    due = [pod for pod in free if _removable(facts, pod) and context.has_come(pod.ended + kept)]
    return sorted(due, key=lambda pod: (pod.ended, pod.key))


def _holds_storage(pod: Pod, allow: Allow) -> bool:
    """Returns whether a pod has a volume that the config protects outright."""
    types = {mount.type for mount in pod.spec.mounts}
    local = allow.local_storage is False and not types.isdisjoint(LOCAL_VOLUMES)
    return local or (not allow.persistent_volumes and bool(pod.spec.claims))


def _removable(facts: Facts, pod: Pod) -> bool:
    if pod.terminating or pod.static or pod.owner is None or pod.owner_traits.runs_to_completion:
        return False
    snapshot, namespace = facts.snapshot, facts.index.namespace(pod.namespace)
    owners = (
        controller_of(snapshot, pod.namespace, o) for o in (pod.owner, head_of(snapshot, pod))
    )
    pinned = any(each and each.pin for each in (pod, namespace, *owners))
    in_scope = facts.scope.namespace(namespace) and facts.scope.pod(pod.labels)
    in_scope &= pod.node not in facts.outside
    return in_scope and not (pinned or pod.spec.critical) and pod.namespace != "kube-system"
