"""Sends opted-in new pods, which wait at our gate, to their best nodes."""

import asyncio
import logging
from collections.abc import Callable

from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.config.scope import opted_in
from rescheduler.errors import UserError
from rescheduler.moves import edits
from rescheduler.moves.dependencies import Dependencies
from rescheduler.planner import Choice, place_new
from rescheduler.runtime.pace import Pace

log = logging.getLogger(__name__)

_TICK = 0.05
# Small enough that the first pods of a burst do not wait for the last.
_BATCH = 40
_LONGEST_PAUSE = 300.0


async def steer_new_pods(
    deps: Dependencies,
    snapshot: Callable[[], Snapshot],
    precomputed: Callable[[Pod], Choice],
    may_prefer: Callable[[], bool],
) -> None:
    """Nominates nodes for gated pods that have no Move, batch by batch, until it is cancelled.

    Where a model of the cluster is slow to build, most batches get `precomputed` choices instead.
    `may_prefer` says whether a pod may get a preference besides its nomination.
    """
    pace = Pace()

    async def choose(pods: list[Pod]) -> dict[str, Choice]:
        if not pace.due(None) or deps.planning.busy:
            return {pod.key: precomputed(pod) for pod in pods}
        async with deps.planning.hold():
            with pace.working(None, _LONGEST_PAUSE):
                facts = snapshot(), deps.policy(), deps.clock.time(), {pod.key for pod in pods}
                return await deps.planning.in_thread(place_new, *facts, deps.cache)

    # A pod that we may not edit is left to the orphan collector, or it would hold up all others.
    tried: set[str] = set()
    while True:
        await asyncio.sleep(_TICK)
        gated = deps.pod_index.gated
        tried &= gated.keys()
        waiting = [pod for uid, (pod, _) in gated.items() if not pod.move and uid not in tried]
        waiting = [pod for pod in waiting if pod.namespace != "kube-system"][:_BATCH]
        if waiting and deps.informers.synced:
            tried.update(pod.uid for pod in waiting)
            # The config may have changed since the webhook gated them.
            view, policy = deps.informers.store.view(), deps.policy()
            steered = [pod for pod in waiting if opted_in(view, policy, pod.namespace)]
            await _steer(deps, waiting, await choose(steered) if steered else {}, may_prefer())


def _replaceable(pod: Pod) -> bool:
    """Whether we could rid the pod of a preference, by having its owner make it anew."""
    return not pod.pin and pod.owner_traits.remakes_pods


async def _steer(
    deps: Dependencies, pods: list[Pod], choices: dict[str, Choice], prefer: bool
) -> None:
    async def nominate(pod: Pod, choice: Choice) -> None:
        try:
            await edits.nominate(deps.api, pod, choice, prefer=prefer and _replaceable(pod))
        except UserError as error:
            log.warning("Cannot steer the new pod %s: %s", pod.key, error)

    await asyncio.gather(*(nominate(pod, choices.get(pod.key, ())) for pod in pods))
    # The next batch must see these nominations, or it would pile onto the same ones.
    await deps.informers.catch_up(
        lambda _: not any(pod.uid in deps.pod_index.gated for pod in pods), timeout=2
    )
