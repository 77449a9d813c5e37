"""Sends opted-in new pods, which wait at our gate, to their best nodes."""

import asyncio
import logging
import time
from collections.abc import Callable

from rescheduler.cluster.pods import Pod
from rescheduler.cluster.snapshot import Snapshot
from rescheduler.errors import UserError
from rescheduler.moves import edits
from rescheduler.moves.mover import Tools
from rescheduler.placement.newcomers import Choice, place_new
from rescheduler.threads import in_background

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
    keys = {pod.key for pod in pods}
    choices = await in_background(place_new, snapshot, tools.policy(), time.time(), keys)

    async def send(pod: Pod, choice: Choice) -> None:
        try:
            await edits.send(tools.api, pod, choice)
        except UserError as error:
            log.warning("Cannot steer the new pod %s: %s", pod.key, error)

    await asyncio.gather(*(send(pod, choices[pod.key]) for pod in pods))
    # The next batch must see these on their nodes, or it would pile onto the same ones.
    placed = [key for key in keys if choices[key]]
    await tools.mirror.catch_up(
        lambda view: (
            not any(key in view.pods and view.pods[key].gated for key in keys)
            and all(key not in view.pods or view.pods[key].node for key in placed)
        ),
        timeout=1,
    )
