"""Counts the pods that may move, and those that each key of the config or an opt-in would free."""

from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.planner.eligibility.facts import Facts
from rescheduler.planner.eligibility.protections import Protections, judge
from rescheduler.planner.eligibility.scope import InScope
from rescheduler.planner.output.remedies import DOWNTIME, OPT_IN, changes
from rescheduler.planner.output.result import Freed, Movability
from rescheduler.planner.state.cache import PlanningCache
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.tenancy import Tenancy
from rescheduler.planner.state.traffic_graph import TrafficGraph
from rescheduler.planner.state.volumes import summarize_mounts


def movability(snapshot: Snapshot, policy: Policy, now: float) -> Movability:
    """Returns what share of a cluster's pods may move, and what would free more.

    It searches for no move, and so needs no compiled kernel.
    """
    index, scope = ClusterIndex(snapshot), InScope(policy.scope)
    tenancy, graph = Tenancy(index, policy), TrafficGraph(index)
    facts = Facts(index, tenancy, graph, summarize_mounts(index), scope, now)
    return count_movable(Protections(facts, policy, PlanningCache()))


def count_movable(protections: Protections) -> Movability:
    """Counts the pods that no protection holds, and judges the others anew under each change."""
    facts, policy, first = protections.facts, protections.policy, protections.facts.index.first_pod
    pods, held = 0, {}
    for c, pod_class in enumerate(facts.index.classes):
        if not pod_class.platform:
            refusals = protections.refusals[first[c] : first[c + 1]]
            running = [i for i, pod in enumerate(pod_class.pods) if pod.node and pod.alive]
            pods += len(running)
            if staying := [i for i in running if refusals[i]]:
                held[c] = staying
    subjects = [facts.subject(policy, c) for c in held]
    schedulers = sorted({subject.foreign_scheduler for subject in subjects} - {""})
    freed = []
    for setting, apply in changes(subjects[0], schedulers) if subjects else ():
        verdicts = ((judge(apply(subject)), held[subject.c]) for subject in subjects)
        if count := sum(verdict.pods[i] is None for verdict, own in verdicts for i in own):
            freed.append(Freed(setting, count))
    # It says nothing new unless it frees more than the plain opt-in.
    opted_in = sum(each.pods for each in freed if each.setting == OPT_IN)
    freed = [each for each in freed if each.setting != DOWNTIME or each.pods > opted_in]
    movable = pods - sum(map(len, held.values()))
    share = round(movable / pods, 4) if pods else 0.0
    return Movability(pods, movable, share, sorted(freed, key=lambda each: -each.pods))
