"""Which workload a pod that is gone belonged to. Its name is all that is left of it."""

import re
from collections import defaultdict
from collections.abc import Iterable

from rescheduler.placement.workloads import Workload

_SUFFIX = 5
_LONGEST_NAME = 63
# Kubernetes generates names without vowels, which tells web-x7k2p from a neighbour's web-proxy.
_WORD = re.compile(r"[a-z]*[aeiou][a-z]*")


class Lineage:
    def __init__(self, workloads: Iterable[Workload]) -> None:
        self._named: dict[tuple[str, str], list[Workload]] = defaultdict(list)
        for workload in sorted(workloads, key=lambda each: each.key):
            if workload.kind != "Pod":
                self._named[workload.namespace, workload.name].append(workload)

    def named(self, namespace: str, name: str) -> list[Workload]:
        return self._named.get((namespace, name), [])

    def owner(self, namespace: str, pod: str) -> Workload | None:
        parent, _, suffix = pod.rpartition("-")
        generated = len(suffix) == _SUFFIX and not _WORD.fullmatch(suffix)
        for workload in self.named(namespace, parent):
            fits = suffix.isdigit() if workload.kind == "StatefulSet" else generated
            if fits and workload.kind != "Deployment":
                return workload
        name, _, revision = parent.rpartition("-")
        if len(suffix) == _SUFFIX <= len(revision) and not _WORD.fullmatch(revision):
            for workload in self.named(namespace, name):
                if workload.kind == "Deployment":
                    return workload
        # A generated name is cut short, which can eat into the hash or the workload's own name.
        if len(pod) == _LONGEST_NAME:
            stem = pod[:-_SUFFIX]
            for name in (stem, stem.rpartition("-")[0]):
                for workload in self.named(namespace, name):
                    return workload
            for (home, name), workloads in self._named.items():
                if home == namespace and name.startswith(stem):
                    return workloads[0]
        return None
