"""The pods that a plan leaves where they are and why, and the constraints that stay broken."""

from collections import Counter

import numpy as np

from rescheduler.cluster import well_known
from rescheduler.cluster.decoding.wire import label
from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.filters.rules import Constraint
from rescheduler.planner.filters.table import first_failed
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.kernels.evaluator import NODE_CONSTRAINT
from rescheduler.planner.kernels.tiers import MUST, PREFERENCE_WORTH
from rescheduler.planner.model import Model
from rescheduler.planner.output.remedies import Remedies
from rescheduler.planner.output.result import BrokenConstraint, Refused
from rescheduler.planner.search.simulation import Simulation

# For a pod that breaks a constraint, where no filter is what keeps it so.
_UNMENDABLE = "unmendable"


def failure_reason(model: Model, node: int, failures: int) -> Refusal:
    """Returns the refusal for the first filter that a node fails, to follow the node's name."""
    failed = first_failed(failures)
    closed = model.index.nodes.records[node].closed
    return Refusal(failed.code, f"{failed.text}: it {closed}" if closed else failed.text)


class Refusals:
    """Why pods stay: each that is protected, whose move would pay, or that breaks a constraint.

    `refused` has the reasons of the pods whose move was tried. The others that could move get the
    reason `waiting`. The `outdone` pods [P] have a move that pays only until better ones are made.
    """

    def __init__(
        self,
        simulation: Simulation,
        candidates: Array,
        refused: dict[int, Refusal],
        waiting: Refusal,
        outdone: Array,
    ) -> None:
        self._model = model = simulation.model
        self._remedies = Remedies(model)
        self._candidates, self._refused, self._waiting = candidates, refused, waiting
        self._gains = np.maximum(candidates["gain"], candidates["blocked"])
        self._pays = candidates["gain"] > model.prices
        self._blocked = ~self._pays & (candidates["blocked"] > model.prices)
        self._worth_moving = (self._pays & ~outdone) | self._blocked
        self._breaks = candidates["broken"] != NOWHERE
        self._stays = ~model.movable | self._pays | self._blocked | self._breaks
        self._stays[[step.pod for step in simulation.steps]] = False
        pods = simulation.arrays.pods
        self._stays &= (pods["home"] != NOWHERE) & ~pods["terminating"]
        self._node_constraints: dict[tuple[int, int], tuple[Constraint, bool]] = {}

    def of(self, p: int) -> Refusal | None:
        """Returns why pod `p` stays, or None if it moves or there is nothing to refuse."""
        return self._remedies.explained(p, self._why(p)) if self._stays[p] else None

    def _why(self, p: int) -> Refusal:
        if refusal := self._model.refusals[p] or self._refused.get(p):
            return refusal
        if self._pays[p] or not (self._blocked[p] or self._breaks[p]):
            return self._waiting
        candidate = self._candidates[p]
        if self._breaks[p] and (candidate["relief"] or not self._blocked[p]):
            return self._why_broken(p)
        node = int(candidate["blocked_node"])
        code, text = failure_reason(self._model, node, int(candidate["failures"]))
        return Refusal(code, f"the better node {self._model.nodes[node]} {text}")

    def _why_broken(self, p: int) -> Refusal:
        """Returns what pod `p` breaks, and what keeps it from the node that would mend that."""
        model, candidate, constraint = self._model, self._candidates[p], self._constraint(p)[0]
        if refusal := model.refusals[p]:
            code, why = self._remedies.explained(p, refusal)
        elif self._blocked[p] and candidate["relief"]:
            node = int(candidate["blocked_node"])
            code, text = failure_reason(model, node, int(candidate["failures"]))
            why = f"node {model.nodes[node]} {text}"
            key = constraint.topology_key
            domain = label(model.index.nodes.records[node].labels, key)
            if domain and key != well_known.HOSTNAME:
                state = (
                    "is full" if code in ("no-room", "overused") else "has no node that it can use"
                )
                why = f"{key.rpartition('/')[2]} {domain} {state}: {why}"
        elif candidate["relief"] or candidate["gain"] >= PREFERENCE_WORTH:
            code, why = _UNMENDABLE, "mending it is not worth the price of its move"
        else:
            code, why = _UNMENDABLE, "no node would mend that"
        return Refusal(code, f"it {constraint.breaks}, but {why}")

    def _constraint(self, p: int) -> tuple[Constraint, bool]:
        """Returns the weightiest constraint that pod `p` breaks, and whether it is hard."""
        model, broken = self._model, self._candidates["broken"][p]
        if broken != NODE_CONSTRAINT:
            rule = model.arrays.rules[broken]
            return model.constraints[rule["constraint"]], bool(rule["tier"] >= MUST)
        n, key = model.node(p), (int(model.filters.row_of[model.class_index(p)]), model.node(p))
        if key not in self._node_constraints:
            every = model.arrays.every
            found = (each for each in model.node_constraints(p) if n in every[each.nodes])
            worst = max(found, key=lambda each: each.weight or MUST)
            self._node_constraints[key] = worst.constraint, not worst.weight
        return self._node_constraints[key]

    def listed(self) -> list[Refused]:
        """Lists every refused pod with its reason."""
        pod, gains = self._model.index.pod, self._gains.round(3).tolist()
        return [
            Refused(
                pod(p).key,
                *self._remedies.explained(p, self._why(p)),
                gains[p] if self._worth_moving[p] else None,
            )
            for p in np.flatnonzero(self._stays).tolist()
        ]

    def broken(self) -> list[BrokenConstraint]:
        """Lists the broken constraints that no waiting move would mend, the hard ones first."""
        model, found = self._model, {}
        pods = np.flatnonzero(self._breaks & ~(self._pays & model.movable))
        rule = self._candidates["broken"][pods].astype(np.int64)
        kinds = model.arrays.pods["pod_class"][pods].astype(np.int64) << 32 | rule & 0xFFFFFFFF
        _, first, counts = np.unique(kinds, return_index=True, return_counts=True)
        totals: Counter[tuple[bool, str, Constraint]] = Counter()
        for p, count in zip(pods[first].tolist(), counts.tolist(), strict=True):
            constraint, hard = self._constraint(p)
            totals[key := (not hard, model.pod_class(p).workload.key, constraint)] += count
            found[key] = self._why_broken(p)
        return [
            BrokenConstraint(key[1], not key[0], totals[key], *found[key]) for key in sorted(found)
        ]

    def counts(self) -> Counter[str]:
        """Counts the refused pods by code.

        It is what `listed` adds up to, without a look at each pod that is free to move.
        """
        plain = self._stays & self._model.movable
        plain[list(self._refused)] = False
        special = np.flatnonzero(self._stays & ~plain).tolist()
        counts = Counter(self._why(p).code for p in special)
        blocked = plain & self._blocked
        counts[self._waiting.code] += int((plain & self._pays).sum())
        counts[_UNMENDABLE] += int((plain & ~self._pays & ~blocked).sum())
        masks, pods = np.unique(self._candidates["failures"][blocked], return_counts=True)
        for failures, count in zip(masks.tolist(), pods.tolist(), strict=True):
            counts[first_failed(failures).code] += count
        return +counts
