"""Sends opted-in new pods, which wait at our gate, to their best nodes."""

import asyncio
import logging
import time
from collections.abc import Callable

from rescheduler.cluster.pods import Pod
from rescheduler.cluster.snapshot import Snapshot
from rescheduler.errors import UserError
from rescheduler.moves import edits
from rescheduler.moves.dependencies import Tools
from rescheduler.planner.eligibility.scope import opted_in
from rescheduler.planner.new_pods import Choice, place_new
from rescheduler.runtime.threads import in_background

log = logging.getLogger(__name__)

_TICK = 0.05
# Small enough that the first pods of a burst do not wait for the last.
_BATCH = 40


async def steer_arrivals(tools: Tools, snapshot: Callable[[], Snapshot]) -> None:
    while True:
        await asyncio.sleep(_TICK)
        waiting = [pod for pod, _ in tools.roster.gated.values() if not pod.move][:_BATCH]
        if waiting and tools.mirror.synced:
            await _steer(tools, snapshot(), waiting)


async def _steer(tools: Tools, snapshot: Snapshot, pods: list[Pod]) -> None:
    policy = tools.policy()
    # The config may have changed since the webhook gated them.
    keys = {pod.key for pod in pods if opted_in(snapshot, policy, pod.namespace)}
    choices: dict[str, Choice] = {}
    if keys:
        choices = await in_background(place_new, snapshot, policy, time.time(), keys, tools.memo)

    async def send(pod: Pod, choice: Choice) -> None:
        try:
            await edits.send(tools.api, pod, choice)
        except UserError as error:
            log.warning("Cannot steer the new pod %s: %s", pod.key, error)

    await asyncio.gather(*(send(pod, choices.get(pod.key, ())) for pod in pods))
    # The next batch must see these nominations, or it would pile onto the same ones.
    await tools.mirror.catch_up(
        lambda _: not any(pod.uid in tools.roster.gated for pod in pods), timeout=2
    )
