"""The descheduler's strategies, and what takes the place of those that decide where pods run."""

from typing import NamedTuple

from msgspec.structs import fields

from rescheduler.cluster import kinds
from rescheduler.cluster.owners import OF_STATIC_PODS, OTHER_OWNERS
from rescheduler.convert.draft import Draft, listed
from rescheduler.convert.schema import Evictor, StrategyArgs


class Strategy(NamedTuple):
    """An enabled strategy, with the evictor that decides which pods it may touch."""

    name: str
    # Its name, with that of its profile if there are several.
    title: str
    args: StrategyArgs
    evictor: Evictor


_SPREAD, _PACK = "LowNodeUtilization", "HighNodeUtilization"
_DUPLICATES = "RemoveDuplicates"
# The highest `movePrice`.
_NO_MOVE_PAYS = 1_000_000_000
# Each with what the planner does for it.
PLACEMENT = {
    _SPREAD: "evens out each pool of nodes to its own level",
    _PACK: "empties a node only if all its pods can leave, and needs no MostAllocated scheduler",
    _DUPLICATES: "parts replicas that share a node",
    "RemovePodsViolatingNodeAffinity": "mends required and preferred node affinity",
    "RemovePodsViolatingNodeTaints": "leaves tainted nodes, also for PreferNoSchedule",
    "RemovePodsViolatingInterPodAntiAffinity": "mends pod affinity and anti-affinity",
    "RemovePodsViolatingTopologySpreadConstraint": "mends hard and soft topology spread",
}
RESTARTS, AGE, FAILED = CLEAN_UP = (
    "RemovePodsHavingTooManyRestarts",
    "PodLifeTime",
    "RemoveFailedPods",
)

_NO_THRESHOLDS = "There are no thresholds: `balance` and `movePrice` decide what is worth a move."
_SOFT_SPREAD = "ScheduleAnyway constraints always count, below the hard ones."
# The arguments that tune a strategy and become no key.
_DIFFERENCES = {
    "thresholds": _NO_THRESHOLDS,
    "targetThresholds": _NO_THRESHOLDS,
    "useDeviationThresholds": _NO_THRESHOLDS,
    "numberOfNodes": "One node is enough to act on.",
    "metricsUtilization": "Use is read by our own queries, and load.hot says what is hot.",
    "nodeAffinityType": "Both types always count.",
    "includePreferNoSchedule": "PreferNoSchedule always counts, as a preference.",
    "constraints": _SOFT_SPREAD,
    "includeSoftConstraints": _SOFT_SPREAD,
    "topologyBalanceNodeFit": "A pod moves only to a node that it fits.",
    "includingInitContainers": "There is no such switch.",
    "includingEphemeralContainers": "There is no such switch.",
}
# Those that keep a placement strategy off some pods, each with the pods that may now move.
_EXEMPTIONS = {
    "includedTaints": "Pods leave a node for other taints too.",
    "evictionModes": "Packing also moves pods that request none of the thresholds' resources.",
}
# No pod of these owners is moved, whatever its annotations say.
UNMOVED_OWNERS = frozenset(
    [OF_STATIC_PODS, *(o.kind.name for o in OTHER_OWNERS if o.per_node or o.runs_to_completion)]
)
# The config that we write leaves StatefulSets alone too.
_STAYING = UNMOVED_OWNERS | {kinds.STATEFUL_SET.name}


def convert_placement(strategies: list[Strategy], draft: Draft) -> None:
    """Sets the objective, turns off what the policy does not ask for, and comments on the rest."""
    names = {each.name for each in strategies}
    if names.isdisjoint(PLACEMENT):
        comment = "The policy has no strategy of placement. At this price only triggers move pods."
        draft.set("movePrice", _NO_MOVE_PAYS, comment)
        draft.set("keepPlacement", False)
    else:
        _choose_aims(strategies, draft)
    if taints := [taint for each in strategies for taint in each.args.excluded_taints]:
        draft.set("scope.ignoreTaints", list(dict.fromkeys(taints)))
    for each in strategies:
        _comment_on_arguments(each, draft)


def _choose_aims(strategies: list[Strategy], draft: Draft) -> None:
    names = {each.name for each in strategies}
    if _PACK in names and _SPREAD in names:
        draft.set("objective", "spread", f"{_SPREAD} and {_PACK} cannot be combined. Or: pack.")
    elif _SPREAD in names:
        draft.set("objective", "spread", f"{_SPREAD}: it {PLACEMENT[_SPREAD]}.")
    elif _PACK in names:
        draft.set("objective", "pack", f"{_PACK}: it {PLACEMENT[_PACK]}.")
    else:
        draft.set("balance", 0, f"The policy has no {_SPREAD}, so no pod moves for load.")
    if _PACK in names and _SPREAD not in names:
        if _DUPLICATES in names:
            draft.note(f"{_DUPLICATES}: packing may stack replicas that declare no spread.")
    elif not any(_parts_replicas(each) for each in strategies) and _SPREAD not in names:
        comment = f"The policy has no {_DUPLICATES} for Deployments, so replicas may share a node."
        draft.set("allow.gathering", True, comment)
    repairs = [name for name in PLACEMENT if name not in (_SPREAD, _PACK, _DUPLICATES)]
    if on := [name for name in repairs if name in names]:
        draft.note(f"{listed(on)}: always on, but a pod with no better node stays.")
    if off := [PLACEMENT[name] for name in repairs if name not in names]:
        draft.note(f"The policy does not ask for it, but the planner also {'; '.join(off)}.")


def _parts_replicas(strategy: Strategy) -> bool:
    return (
        strategy.name == _DUPLICATES
        and kinds.REPLICA_SET.name not in strategy.args.exclude_owner_kinds
    )


def _comment_on_arguments(strategy: Strategy, draft: Draft) -> None:
    args = strategy.args
    given = {each.encode_name: getattr(args, each.name) for each in fields(args)}
    for text in _DIFFERENCES.values():
        if keys := [k for k, v in _DIFFERENCES.items() if v == text and given[k] is not None]:
            draft.note(f"{listed(keys)} of {strategy.title}: {text}")
    if strategy.name in PLACEMENT:
        for key, text in _EXEMPTIONS.items():
            if given[key]:
                draft.warn(f"{key} of {strategy.title} has no counterpart. {text}")
        if owners := [kind for kind in args.exclude_owner_kinds if kind not in _STAYING]:
            draft.warn(
                f"excludeOwnerKinds of {strategy.title} has no counterpart, so the pods of "
                f"{listed(owners)} are not held by their kind."
            )
        elif args.exclude_owner_kinds:
            draft.note(f"excludeOwnerKinds of {strategy.title}: those pods stay.")
