"""The service at work beside the real controllers, while Deployments keep rolling out."""

import asyncio
import random
import time

from bench.measured import mebibytes
from rescheduler.cluster import kinds
from rescheduler.sandbox.service import Service, configure

_BETWEEN_ROLLOUTS = 2.0
_PARTS = 6


async def memory_over_time(box, cluster, traffic, minutes):
    """The mean MiB in each sixth of the time, the rollouts, and the moves that succeeded."""
    await box.resume()
    await configure(box, {"interval": "10s", "minPodAge": "30s"})
    rng, readings = random.Random(0), []
    async with Service(box, "--traffic", traffic) as service:
        began = time.monotonic()
        while (elapsed := time.monotonic() - began) < 60 * minutes:
            # Each brings labels and a ReplicaSet that were never seen before.
            template = {"metadata": {"labels": {"version": f"2.{len(readings)}.0"}}}
            change = {"spec": {"template": template, "revisionHistoryLimit": 0}}
            await box.api.patch(kinds.DEPLOYMENT.path(*rng.choice(cluster.workloads)), change)
            part = int(_PARTS * elapsed / 60 / minutes)
            readings.append((part, mebibytes(service.process, "VmRSS")))
            await asyncio.sleep(_BETWEEN_ROLLOUTS)
        moves = await service.metric("moves_total", outcome="succeeded")
    parts = [[value for part, value in readings if part == i] for i in range(_PARTS)]
    return [sum(each) / len(each) for each in parts], len(readings), int(moves)
