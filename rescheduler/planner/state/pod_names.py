"""Finds the workload of a pod that is gone, from its name, which is all that is left of it."""

import re
from collections import defaultdict
from collections.abc import Iterable

from rescheduler.planner.state.workloads import Workload

_SUFFIX = 5
# A generated name keeps this much of its prefix, which can cut off the hash or the name's end.
_STEM = 58
# Kubernetes generates names without vowels, which tells web-x7k2p from a neighbour's web-proxy.
_WORD = re.compile(r"[a-z]*[aeiou][a-z]*")


def is_member_name(workload: Workload, pod: str) -> bool:
    """Returns whether a pod's name outlives it, so that clients may ask for that very pod.

    That is so in a StatefulSet, and where an operator numbers its pods, as in pg-1.
    """
    if workload.traits.stable_names:
        return True
    if workload.owner_kind or workload.kind == "Pod":
        return False
    number = pod.rpartition("-")[2]
    return number.isdigit() and len(number) < _SUFFIX


class PodNames:
    """A look-up of workloads by their own names and by the names that their pods get."""

    def __init__(self, workloads: Iterable[Workload]) -> None:
        self._named: dict[tuple[str, str], list[Workload]] = defaultdict(list)
        self._cut: dict[tuple[str, str], Workload] = {}
        for workload in workloads:
            if workload.kind != "Pod":
                self._named[workload.namespace, workload.name].append(workload)
                self._cut.setdefault((workload.namespace, workload.name[:_STEM]), workload)

    def named(self, namespace: str, name: str) -> list[Workload]:
        """Returns the workloads with this name, of any kind but a bare Pod."""
        return self._named.get((namespace, name), [])

    def owner(self, namespace: str, pod: str) -> Workload | None:
        """Returns the workload that would give a pod this name, if there is one."""
        parent, _, suffix = pod.rpartition("-")
        generated = len(suffix) == _SUFFIX and not _WORD.fullmatch(suffix)
        for workload in self.named(namespace, parent):
            fits = suffix.isdigit() if workload.traits.stable_names else generated
            if fits and not workload.through_replica_sets:
                return workload
        name, _, revision = parent.rpartition("-")
        if len(suffix) == _SUFFIX <= len(revision) and not _WORD.fullmatch(revision):
            for workload in self.named(namespace, name):
                if workload.through_replica_sets:
                    return workload
        if len(pod) != _STEM + _SUFFIX:
            return None
        stem = pod[:_STEM]
        return self._cut.get((namespace, stem)) or self._cut.get(
            (namespace, stem.rpartition("-")[0])
        )
