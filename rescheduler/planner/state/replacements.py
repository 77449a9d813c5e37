"""Predicts the pod that an owner and admission will make in place of a running one."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from rescheduler.cluster.decoding.sharing import shared
from rescheduler.cluster.records.autoscalers import VerticalAutoscaler
from rescheduler.cluster.records.namespaces import LimitRange
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.records.podspec import PodSpec
from rescheduler.cluster.records.resources import Resources
from rescheduler.cluster.records.runtime_classes import RuntimeClass
from rescheduler.cluster.records.selectors import Toleration


class Admission(NamedTuple):
    """What shapes a workload's new pods, besides their template."""

    defaults: Sequence[LimitRange]
    vpa: VerticalAutoscaler | None
    runtime_classes: Mapping[str, RuntimeClass]


class Replacement(NamedTuple):
    """The spec of a pod's replacement."""

    spec: PodSpec
    # The part of the pod that was resized, which the replacement would undo, or "".
    resized: str


def replacement(pod: Pod, template: PodSpec | None, admission: Admission) -> Replacement:
    """Predicts a pod's replacement. With no template it is taken to be like the pod."""
    running, vpa = pod.spec, admission.vpa
    declared = (template or running).resources
    for each in admission.defaults if template else ():
        declared = declared.defaulted(dict(each.requests), dict(each.limits))
    # The size that an autoscaler gave comes back, unless that has been switched off since.
    lost = bool(vpa and not vpa.active) if pod.autosized else pod.edited
    resized = running.resources.resized_from(declared) if lost else ""
    resources = _sized(pod, declared, vpa) if template or vpa else running.resources
    if resources == running.resources:
        resources = running.resources
    if template:
        tolerations = template.tolerations + _admitted(running, template, admission)
        return Replacement(_satisfying_both(running, template, resources, tolerations), resized)
    return Replacement(shared(replace(running, resources=resources)) if vpa else running, resized)


def _sized(pod: Pod, declared: Resources, vpa: VerticalAutoscaler | None) -> Resources:
    """Returns the larger of the pod's size and its template's, but for what an autoscaler sets."""
    running = pod.spec.resources
    resources = declared.at_least(running)
    if vpa is None:
        # Its autoscaler cannot be seen, and the size that it last gave is the best guess.
        return resources.with_containers(running.containers) if pod.autosized else resources
    asked = {each.name: each for each in (*running.containers, *declared.containers)}
    sized = {
        each.container: each.applied_to(asked[each.container])
        for each in vpa.recommendations
        if each.container in asked
    }
    recommended = resources.with_containers(sized.values())
    if vpa.boosts:
        # A boost starts from the template's size, whatever is left of an earlier one.
        recommended = recommended.with_containers(
            boost.applied_to(each)
            for each in (asked | sized).values()
            if (boost := vpa.boost(each))
        )
    # Until a pod shows it, the autoscaler's webhook may not be at work.
    return recommended if pod.autosized else recommended.at_least(resources)


def _admitted(running: PodSpec, template: PodSpec, admission: Admission) -> tuple[Toleration, ...]:
    """Returns the tolerations that admission gave a pod, and will give its replacement.

    Any other that only the pod has may have been added by hand.
    """
    extra = [each for each in running.tolerations if each not in template.tolerations]
    if not extra:
        return ()
    # The plugin ExtendedResourceToleration adds one for each extended resource that is asked for.
    asked = {name for each in running.resources.containers for name, _ in each.requests}
    given = [Toleration(name, "Exists", "", "NoSchedule") for name in asked if "/" in name]
    if runtime := admission.runtime_classes.get(template.runtime_class):
        given += runtime.tolerations
    return tuple(each for each in extra if each in given)


def _satisfying_both(
    running: PodSpec, template: PodSpec, resources: Resources, tolerations: tuple[Toleration, ...]
) -> PodSpec:
    """Joins the constraints of a running pod and its template.

    The template has what will be asked for, and the running pod what admission adds to that. We
    cannot tell which of their differences will come back, so the replacement must satisfy both.
    """
    both = {
        name: tuple(dict.fromkeys(getattr(running, name) + getattr(template, name)))
        for name in (
            "node_affinity",
            "preferred_nodes",
            "affinity",
            "anti_affinity",
            "spreads",
            "host_ports",
            "mounts",
            "schedulers",
        )
    }
    # More constraints can mean fewer pods to count, so holding it to both is not always cautious.
    edited = not template.node_selector <= running.node_selector or any(
        both[name] != tuple(dict.fromkeys(getattr(running, name)))
        for name in ("node_affinity", "affinity")
    )
    counts = (running.spreads or running.affinity) and (template.spreads or template.affinity)
    unclear = "its template selects other nodes or peers than it does" if edited and counts else ""
    spec = replace(
        running,
        resources=resources,
        node_selector=running.node_selector | template.node_selector,
        tolerations=tolerations,
        unmodelled=running.unmodelled or template.unmodelled or unclear,
        **both,
    )
    return shared(replace(spec, node_selector=shared(spec.node_selector)))
