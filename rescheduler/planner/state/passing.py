"""Tells the states that have lasted from those that may pass, which are no reason to move a pod."""

import math
from collections import Counter
from fnmatch import fnmatchcase

import numpy as np

from rescheduler.cluster import well_known
from rescheduler.cluster.node_states import PASSING_TAINTS
from rescheduler.cluster.records.selectors import Taint
from rescheduler.config.policy import Policy
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.pod_classes import PodClass

# The seconds after which a state has lasted.
LASTED = 600.0


def _is_listed(taint: Taint, patterns: tuple[str, ...]) -> bool:
    """Returns whether a pattern names a taint, as `key`, `key=value` or either with `:Effect`."""
    names = (taint.key, f"{taint.key}={taint.value}")
    forms = (*names, *(f"{name}:{taint.effect}" for name in names))
    return any(fnmatchcase(form, pattern) for pattern in patterns for form in forms)


def _is_most(part: int, whole: int) -> bool:
    return part > 1 and 2 * part > whole


def _tolerated_keys(pod_class: PodClass) -> frozenset[str]:
    tolerations = pod_class.running.tolerations if pod_class.occupies else ()
    return frozenset(each.key for each in tolerations)


class LastingTaints:
    """The taints that ask running pods to leave, and the time at which another will."""

    def __init__(self, index: ClusterIndex, policy: Policy, now: float) -> None:
        self._index = index
        self.until = math.inf
        nodes = index.nodes
        # Those that say that a node is not at its best for now, even to a pod that tolerates them.
        self.passing = {taint for taint in nodes.tainted if _is_listed(taint, PASSING_TAINTS)}
        unknown = [
            taint
            for taint in nodes.tainted
            if taint not in self.passing and not _is_listed(taint, policy.scope.ignore_taints)
        ]
        self._lasted: dict[Taint, list[int]] = {}
        # By key, the nodes with a taint that may be maintenance. Its value can differ by node.
        self._suspects: dict[str, list[int]] = {}
        if not unknown:
            return
        # A taint that a workload tolerates by name sets its nodes apart for that workload.
        dedicated = frozenset().union(*set(index.column(_tolerated_keys)))
        for taint in unknown:
            if taint.key not in dedicated:
                self._suspects.setdefault(taint.key, []).extend(nodes.tainted[taint])
        maintained = {key: self._in_tainted_pools(rows) for key, rows in self._suspects.items()}
        for taint in unknown:
            self._lasted[taint] = [
                n
                for n in nodes.tainted[taint]
                if n not in maintained.get(taint.key, ()) and self._has_lasted(taint, n, now)
            ]

    def _has_lasted(self, taint: Taint, n: int, now: float) -> bool:
        """A taint of unknown age has: a single look at a cluster cannot wait."""
        node, seen = self._index.nodes.records[n], self._index.snapshot.taints_seen
        since = dict(node.taints_added).get(taint) or seen.get((node.name, taint), -math.inf)
        if since + LASTED > now:
            self.until = min(self.until, since + LASTED)
        return since + LASTED <= now

    def _in_tainted_pools(self, rows: list[int]) -> set[int]:
        """Returns those of these nodes that together are most of a labelled node pool."""
        found: set[int] = set()
        for label in well_known.NODE_POOLS if len(rows) > 1 else ():
            pool = self._index.nodes.domains(label)
            sizes = np.bincount(pool[pool != NOWHERE])
            counts = Counter(pool[rows].tolist())
            counts.pop(NOWHERE, None)
            most = {k for k, count in counts.items() if _is_most(count, sizes[k])}
            found.update(n for n in rows if pool[n] in most)
        return found

    def nodes(self, taint: Taint, pool: Array) -> list[int]:
        """Returns the nodes that a taint asks a pod to leave. The pod selects those of `pool` [N].

        One on all of those can cause no move, and is left to be reported.
        """
        tainted = int(pool[self._suspects.get(taint.key, [])].sum())
        size = int(pool.sum())
        return [] if tainted < size and _is_most(tainted, size) else self._lasted.get(taint, [])


def _is_short_lived(pod_class: PodClass) -> bool:
    return pod_class.workload.traits.runs_to_completion or pod_class.running.runs_to_completion


def is_placeholder(pod_class: PodClass) -> bool:
    """Returns whether a class's pods only hold room, which any ordinary pod may take from them."""
    return pod_class.running.priority < 0


def _newest(pod_class: PodClass) -> float:
    return max(pod.created for pod in pod_class.pods)


class PassingLoad:
    """The pods whose load may pass: short-lived ones, and any that have only just appeared.

    They take room like any other. A new pod is placed beside all of them, so then there are none.
    """

    def __init__(self, index: ClusterIndex, policy: Policy, now: float) -> None:
        pods, moving = index.placements, not index.new_pods
        # [C] and [P] bool.
        self.short_lived = index.column(_is_short_lived, bool) & moving
        self.pods = self.short_lived[pods["pod_class"]]
        # When the next pod's load will have lasted.
        self.until = math.inf
        # Whoever lets young pods move has asked for quicker answers.
        wait = min(LASTED, 2 * policy.min_pod_age) if moving else 0
        young = (index.column(_newest, float) > now - wait) & ~self.short_lived
        for c in np.flatnonzero(young).tolist() if wait else ():
            for p, pod in enumerate(index.classes[c].pods, index.first_pod[c]):
                # The load of our own replacement is not new.
                if pod.created > now - wait and not pod.move:
                    self.pods[p] = True
                    self.until = min(self.until, pod.created + wait)
        self.pods &= pods["node"] != NOWHERE
