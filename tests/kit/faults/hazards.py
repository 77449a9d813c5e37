"""Faults of nodes, policies and tenants. Each takes the run and its pool."""

import contextlib

from rescheduler.cluster import kinds, well_known
from rescheduler.kube.failures import ApiError
from rescheduler.sandbox import objects
from tests.kit import cases as c
from tests.kit import troubles
from tests.kit.faults.witness import ENDED, MISSES, phase, state
from tests.kit.phrases import manifest
from tests.kit.service import edit

BURST = 1500


def _blame(move):
    return move.get("status", {}).get("blame")


async def origin_dies(run, pool):
    with run.arrivals_held(pool):
        move = await run.opened(pool, "Landing")
        origin = move["spec"]["from"]
        run.witness.dead.add(origin)
        await troubles.set_node_ready(run.box, origin, False)
        await run.cycles()
    run.expect(phase(await run.ended(move)) == "Succeeded", "a dead origin's move was not finished")
    await troubles.set_node_ready(run.box, origin, True)
    run.witness.dead.clear()


async def _blamed_on_node(run, pool, bad):
    await pool.open(run.box)
    await run.until(
        lambda: any(_blame(m) == "node" for m in run.moves_in(pool) if phase(m) in ENDED)
    )
    await run.box.api.patch(kinds.NODE.path(name=bad), {"spec": {"unschedulable": True}})
    await run.until(
        lambda: all(phase(m) in ENDED for m in run.moves_in(pool) if m["spec"]["to"] == bad)
    )


async def pods_crash(run, pool):
    bad = pool.empty[0]
    # Under load the crash may come late, and it must come within the probation.
    async with (
        run.configured(moves={"probation": "8s"}),
        troubles.crashing_on(run.box, bad, after=0.5) as crashed,
    ):
        await _blamed_on_node(run, pool, bad)
    for each in crashed.values():
        with contextlib.suppress(ApiError):
            await troubles.set_pod_ready(run.box, each, True)


async def node_starts_nothing(run, pool):
    bad = pool.empty[0]
    run.box.kubelet.holds = lambda pod: pod["spec"]["nodeName"] == bad
    async with run.configured(moves={"timeout": "8s"}):
        await _blamed_on_node(run, pool, bad)
    run.box.kubelet.reset()


async def adopter(run, pool):
    """A DaemonSet for no node selects each only replica, and must not adopt a detached one."""
    for app in (app for app in pool.apps if "-lone" in app):
        template = objects.deployment(app, spec={"nodeSelector": {"pool": "none"}})[0]["spec"]
        spec = {key: template[key] for key in ("selector", "template")}
        await run.box.add(manifest(kinds.DAEMON_SET, app, pool.name, spec=spec))
    await run.cycles()
    await run.opened(pool, "Succeeded")


async def careless_tenant(run, pool):
    box = run.box
    await box.add(troubles.forged_pods("careless"), troubles.absurd("careless"))
    await troubles.forge_misses(box, "careless", count=3, tenant=pool.name)
    run.witness.spared |= {each["metadata"]["uid"] for each in await box.pods("careless")}
    await run.opened(pool, "Succeeded")


async def _nothing_leaves(run, pool, what, shown):
    uids = {each["metadata"]["uid"] for each in await run.box.pods(pool.name)}
    await pool.open(run.box)
    await run.until(shown)
    await run.cycles()
    now = {each["metadata"]["uid"] for each in await run.box.pods(pool.name)}
    run.expect(uids <= now, f"a pod was evicted although {what}")


def _failed_with(run, pool, words):
    return lambda: any(words in m.get("status", {}).get("message", "") for m in run.moves_in(pool))


async def pod_security(run, pool):
    await troubles.pod_security(run.box, pool.name, "restricted")
    await _nothing_leaves(
        run, pool, "its template is refused", _failed_with(run, pool, "PodSecurity")
    )
    await troubles.pod_security(run.box, pool.name, "privileged")


async def eviction_webhook(run, pool):
    async with troubles.eviction_webhook_down(run.box, pool.name):
        named = _failed_with(run, pool, "failed calling webhook")
        await _nothing_leaves(run, pool, "a webhook refuses", named)


async def full_quota(run, pool):
    box, count = run.box, sum(replicas for replicas, _ in pool.apps.values())
    await box.add(c.quota(pool.name, {"pods": str(count)}))
    await box.add(objects.deployment("waiter", [None], pool.name)[0])
    await run.cycles()
    await _nothing_leaves(run, pool, "another waits for the quota", lambda: True)
    await box.api.delete(kinds.DEPLOYMENT.path(pool.name, "waiter"))
    await box.api.delete(kinds.QUOTA.path(pool.name, "limit"))


async def autoscaler(run, pool):
    """It adds two replicas, and takes one away before any of them is Ready."""
    with run.arrivals_held(pool):
        move = await run.opened(pool, "Landing")
        app = move["spec"]["workload"].partition("/")[2]
        replicas, floor = run.witness.apps[app]
        run.witness.apps[app] = replicas + 2, floor
        for count in (replicas + 2, replicas + 1):
            await edit(run.box, kinds.DEPLOYMENT, app, {"spec": {"replicas": count}}, pool.name)
            await run.cycles()
    run.expect(phase(await run.ended(move)) not in MISSES, "a change of scale counted as a miss")
    await edit(run.box, kinds.DEPLOYMENT, app, {"spec": {"replicas": replicas}}, pool.name)
    await run.until(lambda: run.witness.alive(app) <= replicas)
    run.witness.apps[app] = replicas, floor


async def burst(run, pool):
    """The witness holds each pod to the time that it may wait at our gate."""
    box, pods = run.box, run.witness.pods
    taint = {"key": "burst", "effect": "NoSchedule"}
    spec = {"nodeSelector": {"pool": "burst"}, "tolerations": [taint]}
    nodes = [objects.node(f"burst{i}", labels={"pool": "burst"}, taints=[taint]) for i in range(16)]
    await box.add(nodes, objects.namespace("burst", {well_known.STEER_NEW_PODS: "true"}))
    await run.cycles()
    await pool.open(box)
    workload = objects.deployment("burst", [None] * BURST, "burst", "1m", "1Mi", spec=spec)[0]
    workload["metadata"]["annotations"] = c.PIN
    await box.add(workload)

    def bound():
        own = (pod for pod in pods.values() if pod["metadata"]["namespace"] == "burst")
        return sum(state(pod) == "bound" for pod in own)

    await run.until(lambda: bound() == BURST)
    await box.api.delete(kinds.DEPLOYMENT.path("burst", "burst"))
    await run.until(lambda: not bound())


async def approval_lifted(run, pool):
    async with run.configured(mode="approve"):
        move = await run.opened(pool, "Proposed")
    run.expect(phase(await run.ended(move)) != "Expired", "a proposal stayed in the mode auto")


async def emergency_stop(run, pool):
    def stop(value):
        marks = {"metadata": {"annotations": {well_known.PAUSED: value}}}
        return edit(run.box, kinds.NAMESPACE, "kube-system", marks)

    await run.opened(pool, "Landing")
    await stop("true")
    await run.until(lambda: all(phase(move) in ENDED for move in run.witness.own_moves()))
    await run.cycles()
    made = len(run.witness.moves)
    await run.cycles()
    run.expect(len(run.witness.moves) == made, "a Move was made under the emergency stop")
    await stop(None)
