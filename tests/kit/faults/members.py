"""Faults of groups with state. Each takes the run and its pool, which has only such groups."""

from rescheduler.cluster import kinds
from tests.kit import troubles
from tests.kit.faults.witness import MISSES, MOVES, app_of, phase, serves
from tests.kit.groups import LEADS
from tests.kit.service import edit


def _others(run, move):
    """The other two members of a Move's group, the leader first."""
    app, own = move["spec"]["workload"].partition("/")[2], move["spec"]["pod"]
    members = (pod for pod in run.witness.pods.values() if app_of(pod) == app)
    others = (pod for pod in members if pod["metadata"]["name"] != own)
    return sorted(others, key=lambda pod: not LEADS.items() <= pod["metadata"]["labels"].items())


async def _switch_over(run, pool, old, new):
    for pod, labels in (old, dict.fromkeys(LEADS)), (new, LEADS):
        marks = {"metadata": {"labels": labels}}
        await edit(run.box, kinds.POD, pod["metadata"]["name"], marks, pool.name)


async def leader_changes(run, pool):
    """It changes while a follower is away, and changes back as the old leader is about to go."""
    spared = run.witness.spared
    with run.arrivals_held(pool):
        first, second = _others(run, await run.opened(pool, "Landing"))
        await _switch_over(run, pool, first, second)
        spared ^= {first["metadata"]["uid"], second["metadata"]["uid"]}
        begun = run.when(
            pool, "Steering", lambda m: m["spec"]["podUID"] == first["metadata"]["uid"] and m
        )
    move = await begun
    spared.discard(second["metadata"]["uid"])
    await _switch_over(run, pool, second, first)
    # On a busy machine the eviction can come before the label.
    listed = await run.box.api.get(MOVES, fieldSelector=f"metadata.name={move['metadata']['name']}")
    if phase(listed["items"][0]) == "Steering":
        spared.add(first["metadata"]["uid"])
        run.expect(phase(await run.ended(move)) == "Cancelled", "a new leader's Move went on")


async def member_fails(run, pool):
    """One follower fails while the other is away. No further member may then be stopped."""
    with run.arrivals_held(pool):
        move = await run.opened(pool, "Landing")
        _, failing = _others(run, move)
        app, uid = app_of(failing), failing["metadata"]["uid"]
        replicas, floor = run.witness.apps[app]
        run.witness.apps[app] = replicas, floor - 1
        run.box.kubelet.holds = lambda pod: (
            pod["metadata"]["uid"] == uid or pod["spec"]["nodeName"] in pool.empty
        )
        await troubles.set_pod_ready(run.box, failing, False)
        run.box.kubelet.holds = lambda pod: pod["metadata"]["uid"] == uid
        run.expect(
            phase(await run.ended(move)) not in MISSES, "another's failure counted as a miss"
        )
        await run.cycles(6)
        own = [m for m in run.moves_in(pool) if m["spec"]["workload"] == move["spec"]["workload"]]
        stops = sum(bool(m.get("status", {}).get("disrupted")) for m in own)
        run.expect(stops == 1, f"a member of {app} was stopped while another had failed")
    await troubles.set_pod_ready(run.box, failing, True)
    await run.until(lambda: serves(run.witness.pods[uid]), "the member to be back")
    run.witness.apps[app] = replicas, floor


async def slow_stop(run, pool):
    """A StatefulSet makes no new pod until the old one has gone."""
    run.box.kubelet.stop_delay = 10
    async with run.configured(moves={"timeout": "8s"}):
        move = await run.ended(await run.opened(pool, "Replacing"))
    run.box.kubelet.reset()
    run.expect(phase(move) not in MISSES, f"a slow stop counted as a miss: {move['status']}")
