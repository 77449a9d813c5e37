"""The protections: each is a function and one line of a table at the end of this file.

Whatever a function reads must be in the pod class, or else in `Facts.common` or `Facts.inputs`.
"""

from collections.abc import Callable
from typing import NamedTuple

from rescheduler.planner.eligibility import groups
from rescheduler.planner.eligibility.facts import Subject
from rescheduler.planner.eligibility.methods import overload, quota_race
from rescheduler.planner.eligibility.storage import local_storage
from rescheduler.planner.kernels.arrays import NOWHERE
from rescheduler.planner.state.pod_classes import PodClass


class Protection(NamedTuple):
    """A reason for which the pods of a class stay."""

    code: str
    # Returns the reason in words, or "" if it does not apply.
    check: Callable[[Subject], str]
    # Whether neither time nor another move will lift it.
    lasting: bool = False


def _when(test: Callable[[PodClass], object], reason: str) -> Callable[[Subject], str]:
    return lambda subject: reason if test(subject.pod_class) else ""


def _unknown_owner(subject: Subject) -> str:
    workload = subject.workload
    if workload.controller and subject.pod_class.creator:
        return ""
    reason = f"its owner {workload.title} is unknown, so its replacement cannot be foreseen"
    if workload.owner_kind:
        # One of a kind that we know, and that we do not see, may be gone or in mid-rollout.
        return reason
    return "" if subject.evictable else reason


def _unmodelled(subject: Subject) -> str:
    pod_class = subject.pod_class
    template = pod_class.creator.template if pod_class.creator else None
    if template and not template.labels <= pod_class.labels:
        return "its labels are not those of its template"
    if name := subject.foreign_scheduler:
        return f"it is placed by the scheduler {name}, which scope.schedulerNames does not list"
    return pod_class.spec.unmodelled or subject.mounts.unmodelled


def _out_of_scope(subject: Subject) -> str:
    return "" if subject.in_scope else "it is outside the config's scope"


def _pinned(subject: Subject) -> str:
    pod_class = subject.pod_class
    for controller in (subject.workload.controller, pod_class.creator):
        if controller and controller.pin:
            return f"{controller.kind} {controller.name} is pinned by {controller.pin}"
    pin = subject.facts.index.namespace(pod_class.namespace).pin
    return pin and f"namespace {pod_class.namespace} is pinned by {pin}"


def _stateful(subject: Subject) -> str:
    allowed = subject.policy.allow.stateful_sets or subject.evictable
    if allowed or not subject.workload.traits.stable_names:
        return ""
    return f"it is a member of {subject.workload.title}, and may have state"


def _persistent_volume(subject: Subject) -> str:
    if subject.policy.allow.persistent_volumes:
        return ""
    name = next(iter(subject.pod_class.running.claims), "")
    return name and f"it has the claim {name}, and allow.persistentVolumes is false"


def _local_service(subject: Subject) -> str:
    facts, c = subject.facts, subject.c
    served = (service.name for service in facts.graph.services[c] if service.node_local)
    name = next(served, "") or facts.local_clients.get(int(facts.graph.peer_of[c]), "")
    return name and f"it is at one end of Service {name}, which has internalTrafficPolicy: Local"


def _node_address(subject: Subject) -> str:
    """Protects a pod that clients reach by its node's address, unless that node is going anyway."""
    spec, services = subject.pod_class.running, subject.facts.graph.services[subject.c]
    if subject.evictable or subject.displaced:
        return ""
    ways = [f"its host port {each.host_port}" for each in spec.host_ports]
    ways += ["the host's network"] * spec.host_network
    ways += [
        f"Service {each.name}, which has externalTrafficPolicy: Local and no load balancer"
        for each in services
        if each.addressed_by_node
    ]
    if not ways:
        return ""
    return f"clients may reach it at its node's address, by {ways[0]}"


def _budget_of_zero(subject: Subject) -> str:
    pdb = next((each for each in subject.pdbs if each.zero), None)
    if pdb is None or (subject.evictable and not subject.no_surge):
        return ""
    reason = f"PodDisruptionBudget {pdb.name} has {pdb.zero}, which forbids evictions"
    return f"{reason}, and it cannot surge: {subject.no_surge}" if subject.no_surge else reason


def _resized(subject: Subject) -> str:
    part = subject.pod_class.resized
    return part and f"{part} was resized, and a replacement would have the template's size"


def _few_replicas(subject: Subject) -> str:
    workload, fewest = subject.workload, subject.policy.min_replicas
    if max(workload.replicas, 1) >= fewest:
        return ""
    return f"{workload.title} has fewer replicas than minReplicas ({fewest})"


def _set_aside(subject: Subject) -> str:
    found = subject.facts.set_aside(subject.pod_class.namespace)
    return f"{found.kind.name} {found.key} may govern it, and cannot be understood" if found else ""


def _tenant_conflict(subject: Subject) -> str:
    return subject.facts.tenancy.contested.get(subject.pod_class.namespace, "")


def _observed(subject: Subject) -> str:
    """Protects the pods of a Tenant in observe mode, unless the whole cluster is in it.

    A planned move that is never made would take the room and the gain of one that could be.
    """
    tenancy = subject.facts.tenancy
    tenant = tenancy.tenants[tenancy.of_class[subject.c]]
    observed = tenant.mode == "observe" and subject.policy.mode != "observe"
    return f"Tenant {tenant.name} has mode: observe" if observed else ""


def _unsteerable(subject: Subject) -> str:
    return subject.facts.snapshot.unsteerable.get(subject.pod_class.namespace, "")


def _stale_traffic(subject: Subject) -> str:
    state = subject.facts.snapshot.traffic.state
    if state == "unknown":
        return "traffic cannot be read, so any move could part pods that talk"
    talks = state == "stale" and subject.facts.graph.peer_of[subject.c] != NOWHERE
    return "it is known to talk to other pods, and the traffic data is stale" if talks else ""


def _unsettled(subject: Subject) -> str:
    namespace = subject.pod_class.namespace
    if subject.facts.index.namespace(namespace).terminating:
        return f"namespace {namespace} is being deleted"
    return subject.facts.unsettled(subject.workload)


def _short(subject: Subject) -> str:
    facts, workload = subject.facts, subject.workload
    serving, wanted = facts.serving(workload), workload.replicas
    if serving + facts.running_moves[workload.key] < wanted:
        return f"{workload.title} is short of replicas: {serving} of {wanted} are available"
    if node := facts.displacing(workload):
        return f"{workload.title} is about to lose a replica: its node {node.name} {node.leaving}"
    return ""


def _disruption_budget(subject: Subject) -> str:
    no_surge = subject.no_surge
    match subject.pdbs:
        case [pdb] if not (pdb.allowed if no_surge else pdb.met):
            surge = f", and it cannot surge: {no_surge}" if no_surge else " after a surge"
            return f"PodDisruptionBudget {pdb.name} allows no disruption{surge}"
        case [_, _, *_] as pdbs:
            names = " and ".join(pdb.name for pdb in pdbs)
            return f"the PodDisruptionBudgets {names} all select it, so it cannot be evicted"
    return ""


def _only_replica(subject: Subject) -> str:
    if subject.no_surge and not (subject.stoppable or subject.facts.has_spare(subject.workload)):
        alone = subject.facts.serving(subject.workload) < 2
        only = "it is the only serving replica" if alone else "its other replicas are about to go"
        return f"{only}, and it cannot surge: {subject.no_surge}"
    return ""


def _busy(subject: Subject) -> str:
    why = subject.no_surge and overload(subject)
    return why and f"it is not evicted first, since {why}, and it cannot surge: {subject.no_surge}"


def _quota(subject: Subject) -> str:
    if name := subject.facts.over_quota[subject.c][1]:
        return f"ResourceQuota {name} would refuse its replacement"
    race = subject.no_surge and quota_race(subject)
    return race and f"it cannot surge, and is not evicted while {race}"


# Pods that we never judge.
FOR_GOOD = (
    Protection("static", _when(lambda pc: pc.pods[0].static, "it is a static pod")),
    Protection(
        "daemonset", _when(lambda pc: pc.workload.traits.per_node, "it belongs to a DaemonSet")
    ),
    Protection(
        "kube-system", _when(lambda pc: pc.namespace == "kube-system", "it runs in kube-system")
    ),
    Protection(
        "job", _when(lambda pc: pc.workload.traits.runs_to_completion, "it belongs to a Job")
    ),
    Protection(
        "ownerless", _when(lambda pc: pc.workload.kind == "Pod", "it has no owner to replace it")
    ),
    Protection(
        "critical", _when(lambda pc: pc.running.critical, "it has a system-critical priority")
    ),
    Protection("unknown-owner", _unknown_owner),
    Protection("out-of-scope", _out_of_scope),
    Protection("unmodelled", _unmodelled),
)
# Pods that we score, but leave where they are.
FOR_NOW = (
    Protection("pinned", _pinned, lasting=True),
    Protection("statefulset", _stateful, lasting=True),
    Protection("local-storage", local_storage, lasting=True),
    Protection("persistent-volume", _persistent_volume, lasting=True),
    Protection("local-service", _local_service, lasting=True),
    Protection("node-address", _node_address, lasting=True),
    Protection("disruption-budget", _budget_of_zero, lasting=True),
    Protection("resized", _resized, lasting=True),
    Protection("min-replicas", _few_replicas, lasting=True),
    Protection("group", groups.no_majority_to_spare, lasting=True),
    Protection("leader", groups.leading),
    Protection("set-aside", _set_aside),
    Protection("tenant-conflict", _tenant_conflict),
    Protection("observe", _observed),
    Protection("unsteerable", _unsteerable),
    Protection("stale-traffic", _stale_traffic),
    Protection("rollout", _unsettled),
    Protection("short-of-replicas", _short),
    Protection("group", groups.incomplete),
    Protection("cooldown", groups.settling),
    Protection("disruption-budget", _disruption_budget),
    Protection("only-replica", _only_replica),
    Protection("quota", _quota),
    Protection("no-surge", _busy),
)
