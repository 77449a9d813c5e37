"""The protections of a group's members, which are judged by their group and not one by one."""

from rescheduler.cluster.records.moves import timestamp
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.roles import leader_label
from rescheduler.planner.eligibility.facts import Subject, min_ready


def _others(subject: Subject) -> list[Pod]:
    """Lists the other members. A member is a pod class of its own."""
    own = subject.pod_class.pods[0]
    return [pod for pod in subject.workload.pods if pod.uid != own.uid]


def leading(subject: Subject) -> str:
    """Protects the leader, unless it is the last member that a drain has to move."""
    workload, pod, facts = subject.workload, subject.pod_class.pods[0], subject.facts
    if not workload.traits.stable_names or workload.replicas < 2:
        return ""
    label = leader_label(pod, workload.pods, workload.controller, facts.graph.services[subject.c])
    if not label:
        return ""
    leads = f"it leads {workload.title}, by its label {label}"
    if not facts.is_drained(pod):
        return f"{leads}, and moves only after a switchover or in a drain"
    ahead = next((each for each in _others(subject) if facts.is_drained(each)), None)
    return f"{leads}, and so goes after {ahead.name}" if ahead else ""


def no_majority_to_spare(subject: Subject) -> str:
    """Protects a group of two, unless its owner has said that one may be away."""
    workload = subject.workload
    if not workload.traits.stable_names or workload.replicas != 2:
        return ""
    if subject.pdbs or subject.stoppable:
        return ""
    return (
        f"{workload.title} has two members and may need both, unless a PodDisruptionBudget "
        "allows one to be away"
    )


def incomplete(subject: Subject) -> str:
    """Protects a member while any other is away, or is about to be taken by someone else."""
    workload, facts = subject.workload, subject.facts
    if not workload.traits.stable_names:
        return ""
    nodes = facts.snapshot.nodes
    present = [
        pod
        for pod in _others(subject)
        if pod.serving and (node := nodes.get(pod.node)) and node.ready
        if node.drain or not node.displacing
    ]
    if (away := workload.replicas - 1 - len(present)) > 0:
        return f"{workload.title} has {away} other of its members away, or about to be"
    return ""


def settled_at(subject: Subject) -> float:
    """Returns when the other members have all served for long enough, or 0 if it has no group."""
    workload, policy = subject.workload, subject.policy
    if not workload.traits.stable_names:
        return 0.0
    wait = policy.moves.probation if subject.displaced else policy.min_pod_age
    since = (pod.ready_since for pod in _others(subject) if pod.ready_since)
    return max((each + max(wait, min_ready(workload)) for each in since), default=0.0)


def settling(subject: Subject) -> str:
    """Protects a member while another is only just back, and may have yet to catch up."""
    if (until := settled_at(subject)) <= subject.facts.now:
        return ""
    return f"another member of its group is just back, so it waits until {timestamp(until)}"
