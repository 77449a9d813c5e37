"""Faults of our own process and of what it stands on. Each takes the run and its pool."""

import signal

from rescheduler.cluster import kinds
from rescheduler.kube.installed import REGISTRATION
from tests.kit.faults.witness import ENDED, MOVES, phase
from tests.kit.service import edit

_SHARED = ("Pending", "Steering", "Replacing", "Gated", "Landing")
# The leader is killed at each of these.
STEPS = {"evict": _SHARED, "member": _SHARED, "surge": (*_SHARED, "Evicting", "RollingBack")}


async def kill(run, pool, step):
    def strike(_):
        leader = next((each for each in run.replicas if each.leading), None)
        if leader:
            leader.process.send_signal(signal.SIGKILL)
        return leader

    if step == "RollingBack":
        with run.arrivals_held(pool):
            surge = await run.opened(pool, "Landing")
            struck = run.when(pool, step, strike)
            target = surge["spec"]["to"]
            await edit(run.box, kinds.NODE, target, {"spec": {"unschedulable": True}})
            victim = await struck
        await edit(run.box, kinds.NODE, target, {"spec": {"unschedulable": False}})
    else:
        victim = await run.opened(pool, step, act=strike)
    await victim.process.wait()
    moves = (await run.box.api.get(MOVES))["items"]
    run.orphaned.update(
        (move["spec"]["method"], phase(move)) for move in moves if phase(move) not in ENDED
    )
    await victim.__aenter__()


async def restart(run, pool):
    await run.opened(pool, "Replacing")
    await run.box.restart_api_server()


async def expiry(run, pool):
    await run.opened(pool, "Landing")
    await run.box.expire_watches()


async def prometheus(run, pool):
    await run.opened(pool, "Steering")
    await run.box.prometheus.stop()
    await run.noticed("traffic_state", 1, state="stale")
    await run.box.prometheus.start()


async def registration(run, pool):
    saved = await run.box.api.get(REGISTRATION)
    await run.opened(pool, "Replacing")
    await run.box.api.delete(REGISTRATION)
    await run.noticed("webhook_reachable", 0)
    await run.box.add(saved | {"metadata": {"name": "rescheduler"}})


async def target_deleted(run, pool):
    """No pod serves on it yet, so any loss of service is ours."""
    with run.arrivals_held(pool):
        move = await run.opened(pool, "Landing")
        target = move["spec"]["to"]
        await run.box.api.delete(kinds.NODE.path(name=target))
        await run.ended(move)
        # As the pod garbage collector would, a minute later.
        await run.box.api.request(
            "DELETE",
            kinds.POD.path(pool.name),
            params={"fieldSelector": f"spec.nodeName={target}", "gracePeriodSeconds": 0},
        )
