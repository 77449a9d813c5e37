"""Says which nodes a plan empties, and what holds each of the others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.filters.table import STATIC_FILTERS, bits, first_failed
from rescheduler.planner.kernels.arrays import NOWHERE, Array, run_starts
from rescheduler.planner.model import Model
from rescheduler.planner.output.remedies import Remedies
from rescheduler.planner.output.result import HeldNode
from rescheduler.planner.output.totals import paid_for
from rescheduler.planner.search.simulation import SimulatedMove, Simulation
from rescheduler.planner.search.targets import near_best

_GOING = bits(lambda each: each.code in ("reclaimable", "node-closed"))
# The setting that lifts a filter.
_LIFTED_BY = {
    "soft-constraint": "allow.breakingPreferences: true",
    "availability": "allow.gathering: true",
    "headroom": "nodes.headroom: 0",
}
# So many pods are tried on the other nodes, those of the dearest nodes first.
_MOST_TRIED = 20_000
_IN_TRANSIT = Refusal("moving", "it is arriving or leaving")


class _Hold(NamedTuple):
    code: str
    reason: str
    pod: str = ""
    setting: str = ""


def emptied_by(model: Model, later: Sequence[SimulatedMove]) -> Array:
    """Returns [N] bool: the removable nodes that are empty once these steps have followed."""
    left = model.arrays.occupants.copy()
    for step in later:
        left[step.origin] -= 1
        left[step.target] += 1
    return np.asarray((left <= 0) & model.autoscalers.removable)


def held_nodes(model: Model) -> list[HeldNode]:
    """Lists the nodes that are still paid for after a plan that packs, the dearest first."""
    if model.policy.objective != "pack":
        return []
    holders, prices = _Holders(model), model.node_prices
    billed, held = np.flatnonzero(paid_for(model)), []
    for n in billed[np.argsort(-prices.hourly[billed], kind="stable")].tolist():
        code, reason, pod, setting = holders.of(n)
        held.append(HeldNode(model.nodes[n], code, reason, prices.monthly(n), pod, setting))
    return held


class _Holders:
    """Finds what holds a node: its autoscaler, a protected pod, or a pod with nowhere to go."""

    def __init__(self, model: Model) -> None:
        self._model, self._simulation = model, Simulation(model)
        self._tried = 0
        nodes = model.arrays.pods["node"]
        rows = np.flatnonzero(model.autoscalers.occupying & (nodes != NOWHERE))
        self._rows = rows[np.argsort(nodes[rows], kind="stable")]
        self._starts = run_starts(nodes[rows], len(model.nodes))
        self._remedies = Remedies(model)

    def of(self, n: int) -> _Hold:
        pods = self._rows[self._starts[n] : self._starts[n + 1]]
        return self._by_autoscaler(n) or self._by_protection(pods) or self._by_trial(n, pods)

    def _by_autoscaler(self, n: int) -> _Hold | None:
        autoscalers = self._model.autoscalers
        if kept := autoscalers.why_kept(n):
            return _Hold(*kept)
        if not (autoscalers.occupied[n] or self._model.arrays.occupants[n]):
            return _Hold("empty", "it is empty already, and has yet to be removed")
        return None

    def _by_protection(self, pods: Array) -> _Hold | None:
        model = self._model
        held = pods[~model.movable[pods]]
        if not held.size:
            return None
        p = int(held[model.fixed[held].argmax()])
        key = model.index.pod(p).key
        code, reason = self._remedies.explained(p, model.refusals[p] or _IN_TRANSIT)
        more = f" ({held.size - 1:,} more may not move either)" if held.size > 1 else ""
        return _Hold(code, f"pod {key} stays: {reason}{more}", key, self._lifting(held.tolist()))

    def _lifting(self, pods: list[int]) -> str:
        """Returns the one setting that would let all of these pods move, or ""."""
        if not all(self._model.refusals[p] for p in pods):
            return ""
        first, *others = map(self._remedies.settings, pods)
        return next((each for each in first if all(each in own for own in others)), "")

    def _by_trial(self, n: int, pods: Array) -> _Hold:
        simulation = self._simulation
        if self._tried > _MOST_TRIED:
            return _Hold("untried", "its pods may move, but only dearer nodes were looked into")
        p = self._empty(pods)
        self._tried += len(simulation.steps) + 1
        if p != NOWHERE:
            hold = self._homeless(p, n)
        elif simulation.pays(simulation.steps):
            hold = _Hold("waiting", f"emptying it takes {pods.size:,} more of the limited moves")
        else:
            worst = min(simulation.steps, key=lambda step: step.weighed - step.price)
            key = self._model.index.pod(worst.pod).key
            reason = f"moving its pods, above all {key}, would cost more than it saves"
            hold = _Hold("no-gain", reason, key)
        simulation.undo()
        return hold

    def _empty(self, pods: Array) -> int:
        """Moves these pods, the largest first. Returns one that cannot go, or NOWHERE."""
        simulation, arrays = self._simulation, self._model.arrays
        sizes = arrays.carried[arrays.pods["pod_class"][pods], 0, :2].sum(axis=1)
        for p in pods[np.argsort(-sizes, kind="stable")].tolist():
            if not simulation.move_to_first(p, near_best(simulation, p, simulation.left_to_groups)):
                return int(p)
        return NOWHERE

    def _homeless(self, p: int, n: int) -> _Hold:
        """Names the filter that keeps a pod off the node in use that comes nearest to taking it."""
        model, simulation = self._model, self._simulation
        simulation.gains(p)
        failures = model.arrays.failures & ~np.uint32(simulation.left_to_groups)
        key, others = model.index.pod(p).key, np.flatnonzero(failures & _GOING == 0)
        if not (others := others[others != n]).size:
            return _Hold("no-room", f"pod {key} has no other node that stays", key)
        failed = failures[others]
        counts = np.unpackbits(failed.view(np.uint8)).reshape(failed.size, -1).sum(axis=1)
        # Soft filters come last in the table, and so have the highest bits.
        lowest = (failed & -failed).astype(np.int64)
        target = int(others[np.lexsort((-lowest, counts, failed & STATIC_FILTERS != 0))[0]])
        mask = int(failures[target]) or int(model.arrays.settings["overloads"][0])
        code, text, *_ = first_failed(mask)
        setting = _LIFTED_BY.get(code, "") if mask.bit_count() == 1 else ""
        reason = f"pod {key} has nowhere to go: at best, node {model.nodes[target]} {text}"
        return _Hold(code, reason, key, setting)
