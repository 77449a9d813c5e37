"""The pods that a plan leaves where they are, and why."""

from collections import Counter

import numpy as np

from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.output import reasons
from rescheduler.planner.output.result import Refused
from rescheduler.planner.search.simulation import Simulation


class Refusals:
    """Why pods stay: every protected pod, and every other whose move would pay.

    `refused` has the reasons of the pods whose move was tried. The others that could move get the
    reason `waiting`.
    """

    def __init__(
        self,
        simulation: Simulation,
        candidates: Array,
        refused: dict[int, Refusal],
        waiting: Refusal,
    ) -> None:
        self._model = model = simulation.model
        self._candidates, self._refused, self._waiting = candidates, refused, waiting
        self._price = simulation.price
        self._gains = np.maximum(candidates["gain"], candidates["blocked"])
        self._stays = ~model.movable | (self._gains > simulation.price)
        self._stays[[step.pod for step in simulation.steps]] = False
        pods = simulation.arrays.pods
        self._stays &= (pods["home"] != NOWHERE) & ~pods["terminating"]

    def of(self, p: int) -> Refusal | None:
        """Returns why pod `p` stays, or None if it moves or there is nothing to refuse."""
        if not self._stays[p]:
            return None
        if refusal := self._model.refusals[p] or self._refused.get(p):
            return refusal
        candidate = self._candidates[p]
        if self._model.movable[p] and candidate["gain"] <= self._price:
            return reasons.blocked(
                self._model, candidate["blocked_node"], candidate["filter_failures"]
            )
        return self._waiting

    def listed(self) -> list[Refused]:
        """Lists every refused pod with its reason."""
        pod, gains = self._model.index.pod, self._gains.tolist()
        return [
            Refused(pod(p).key, *refusal, round(gains[p], 3) if gains[p] > self._price else None)
            for p in np.flatnonzero(self._stays).tolist()
            if (refusal := self.of(p))
        ]

    def counts(self) -> Counter[str]:
        """Counts the refused pods by code.

        It is what `listed` adds up to, without a look at each pod that only waits.
        """
        model, plain = self._model, self._stays & self._model.movable
        plain[list(self._refused)] = False
        special = np.flatnonzero(self._stays & ~plain).tolist()
        counts = Counter(
            (model.refusals[p] or self._refused.get(p) or self._waiting).code for p in special
        )
        blocked = plain & (self._candidates["gain"] <= self._price)
        counts[self._waiting.code] += int(plain.sum() - blocked.sum())
        failures, pods = np.unique(self._candidates["filter_failures"][blocked], return_counts=True)
        for filter_failures, count in zip(failures.tolist(), pods.tolist(), strict=True):
            counts[reasons.failure_reason(filter_failures).code] += count
        return +counts
