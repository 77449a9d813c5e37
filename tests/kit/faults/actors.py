"""People, tools and controllers that act on a pool while it moves. Each takes the run and it."""

import contextlib
import signal

from rescheduler.cluster import kinds, well_known
from rescheduler.sandbox import objects
from tests.kit.faults.witness import ENDED, MISSES, app_of, phase, serves
from tests.kit.other_actors import cordon, evictions_throttled
from tests.kit.phrases import manifest
from tests.kit.service import edit


def _on(run, node):
    return [pod for pod in run.witness.pods.values() if pod["spec"].get("nodeName") == node]


async def assisted_drain(run, pool):
    """kubectl drains the origin of a surge, but for the pods that neither we nor a budget guard."""
    unguarded = ",".join(app for app in pool.apps if "-stateful" in app)
    async with run.configured(drain={"assist": True}):
        origin = (await run.opened(pool, "Landing"))["spec"]["from"]
        await run.box.kubectl("drain", origin, f"--pod-selector=app notin ({unguarded})")
    await cordon(run.box, origin, False)


async def own_drain(run, pool):
    origin = (await run.opened(pool, "Replacing"))["spec"]["from"]
    marks = {"metadata": {"annotations": {well_known.DRAIN: "true"}}}
    await edit(run.box, kinds.NODE, origin, marks)
    await run.until(lambda: not _on(run, origin), f"{origin} to be empty")
    await edit(run.box, kinds.NODE, origin, {"metadata": {"annotations": {well_known.DRAIN: None}}})


async def uncordon(run, pool):
    """A person takes back a node that we have begun to drain."""
    origin, path = pool.full[0], kinds.NODE.path(name=pool.full[0])
    marks = {"metadata": {"annotations": {well_known.DRAIN: "true"}}}
    await edit(run.box, kinds.NODE, origin, marks)
    await run.opened(pool, "Landing", act=lambda move: move["spec"]["from"] == origin)
    await run.box.kubectl("uncordon", origin)

    async def unmarked():
        return well_known.DRAIN not in (await run.box.api.get(path))["metadata"].get(
            "annotations", {}
        )

    await run.until(unmarked, "the drain to end")
    await run.cycles()
    cordoned = (await run.box.api.get(path))["spec"].get("unschedulable")
    run.expect(not cordoned, "a node that a person uncordoned was cordoned again")


async def leaderless_rollout(run, pool):
    """The leader is killed as the first new pods reach the gate."""

    async def kill(run):
        if leader := next((each for each in run.replicas if each.leading), None):
            await leader.stop(signal.SIGKILL)
            await leader.__aenter__()

    await rollout(run, pool, kill)


async def rollout(run, pool, meanwhile=None):
    """Every workload that rolls with no pod down is deployed anew, one of them in mid-surge."""
    witness = run.witness
    rolled = {a: n for a, n in pool.apps.items() if "-recreate" not in a and "-stateful" not in a}
    # A rollout has an extra pod of its own.
    witness.apps |= {app: (replicas + 1, floor) for app, (replicas, floor) in rolled.items()}
    move = await run.opened(pool, "Landing")
    moving = move["spec"]["workload"].partition("/")[2]
    for app in sorted(rolled, key=lambda app: app != moving):
        image = {
            "op": "replace",
            "path": "/spec/template/spec/containers/0/image",
            "value": "app:2",
        }
        await edit(run.box, kinds.DEPLOYMENT, app, [image], pool.name)
    if meanwhile:
        await meanwhile(run)

    def deployed():
        pods = (pod for pod in witness.pods.values() if app_of(pod) in rolled)
        return all(pod["spec"]["containers"][0]["image"] == "app:2" and serves(pod) for pod in pods)

    await run.until(deployed, "the rollouts to end")
    run.expect(phase(await run.ended(move)) not in MISSES, "a rollout counted as a miss")
    witness.apps |= rolled


async def jobs(run, pool):
    """Their pods take room on the targets, and go again."""
    await run.opened(pool, "Steering")
    spec = objects.pod("job", cpu=1, spec={"nodeSelector": {"pool": pool.name}})["spec"]
    template = {"metadata": {"labels": {"app": "job"}}, "spec": spec | {"restartPolicy": "Never"}}
    for name in "first", "second":
        job = {"parallelism": len(pool.empty), "template": template}
        await run.box.api.create(
            kinds.JOB.path(pool.name), manifest(kinds.JOB, name, pool.name, spec=job)
        )
        await run.cycles()
        await run.box.api.request(
            "DELETE", kinds.JOB.path(pool.name, name), {"propagationPolicy": "Background"}
        )


async def throttling(run, pool):
    def throttled():
        return sum(replica.log.count("answered 429") for replica in run.replicas)

    async with contextlib.AsyncExitStack() as stack:
        # Or the pool's moves could all end before the throttling has begun.
        with run.arrivals_held(pool):
            await pool.open(run.box)
            await run.until(lambda: run.moves_in(pool), "the pool's first Move")
            await stack.enter_async_context(evictions_throttled(run.box))
        before = throttled()
        await run.until(lambda: throttled() >= before + 10, "our evictions to be throttled")
    await run.until(lambda: all(phase(move) in ENDED for move in run.moves_in(pool)))
    blamed = [m for m in run.moves_in(pool) if m["status"].get("blame") == "namespace"]
    run.expect(not blamed, "a namespace was blamed for the API server's throttling")
