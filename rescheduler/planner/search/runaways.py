"""Finds the pods that are hot wherever they go, so that they are not chased from node to node."""

import numpy as np

from rescheduler.cluster.records.profiles import PARTS
from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.model import Model

HOT_ANYWHERE = "hot-anywhere"


def hold_runaways(model: Model, candidates: Array) -> None:
    """Keeps the heaviest such pod of each node where it is, unless it breaks a constraint.

    Its neighbours may still move away from it.
    """
    daily, pods, hot = model.daily, model.arrays.pods, model.policy.load.hot
    if not daily.known:
        return
    peaks = (model.arrays.uses[:, :PARTS].max(axis=1) * daily.measured)[pods["pod_class"]]
    offers = daily.offers[0]
    suspects = np.flatnonzero(model.movable & (peaks > hot / 2 * offers[pods["node"]]))
    seen = set()
    for p in suspects[np.argsort(-peaks[suspects], kind="stable")].tolist():
        if (n := model.node(p)) in seen or candidates["broken"][p] != NOWHERE:
            continue
        seen.add(n)
        usable = model.filters.usable(model.filters.row_of[model.class_index(p)])
        uses = f"it uses {peaks[p] / offers[n]:.0%} of its node's CPU"
        if peaks[p] > hot * max(offers[usable].max(initial=0), offers[n]):
            why = f"{uses}, and would make any node hot"
        elif _grew_with_its_room(model, p):
            why = f"{uses}, and has made the node hot to which we moved it"
        else:
            continue
        model.movable[p], model.refusals[p] = False, Refusal(HOT_ANYWHERE, why)


def _grew_with_its_room(model: Model, p: int) -> bool:
    """Returns whether a pod that we placed lately is now the bulk of a hot node's use.

    A loop that takes all the CPU that is left looks small on a busy node, and grows on the next.
    """
    daily, n, uid = model.daily, model.node(p), model.index.pod(p).uid
    used = model.arrays.used[daily.part, n]
    is_hot = used > model.policy.load.hot * daily.offers[0, n]
    is_bulk = daily.now[model.class_index(p), 0] > used / 2
    moves = model.history.moves
    return bool(is_hot and is_bulk and any(move.status.replacement_uid == uid for move in moves))
