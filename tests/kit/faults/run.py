"""Two real replicas, the faults, and what came of them."""

import asyncio
import contextlib
import signal
from collections import Counter

from rescheduler.cluster import kinds
from rescheduler.kube.installed import REGISTRATION
from rescheduler.sandbox import until
from rescheduler.sandbox.service import configure
from tests.kit.faults.pools import Pool
from tests.kit.faults.witness import ENDED, MOVES, Witness, phase
from tests.kit.proxies import Balancer
from tests.kit.service import STILL, edit, quick, steering_works

PATIENCE = 240
_SHARED = ("Pending", "Steering", "Replacing", "Gated", "Landing")
# The leader is killed at each of these.
STEPS = {"evict": _SHARED, "surge": (*_SHARED, "Evicting", "RollingBack")}
OUTAGES = ("restart", "expiry", "prometheus", "registration", "node")
BUDGETS = {
    "concurrent": 6,
    "perNode": 2,
    "perWorkload": 1,
    "perNamespace": 6,
    "perHour": 100_000,
    # Short, so that a miss does not end the run's supply of moves.
    "backoff": {"first": "1s", "longest": "2s"},
    "breaker": {"pause": "1s"},
}


class Run:
    def __init__(self, box, replicas):
        self._box, self._replicas = box, replicas
        self.faults, self.outcomes, self.longest = Counter(), Counter(), Counter()
        # The method and phase of each Move that a killed leader really left behind.
        self.orphaned = Counter()
        self.violations = []

    @property
    def made(self):
        return sum(n for (_, outcome), n in self.outcomes.items() if outcome == "Succeeded")

    async def lap(self, faults, crowded):
        """Each fault strikes a pool of its own. Nothing waits for the last fault's moves to end."""
        box = self._box
        pools = [Pool(f"p{i}", crowded, method) for i, (method, _) in enumerate(faults)]
        await box.add(pool.objects for pool in pools)
        await box.prometheus.load(flow for pool in pools for flow in pool.flows)
        apps = {app: counts for pool in pools for app, counts in pool.apps.items()}
        config = {
            "budgets": BUDGETS,
            # Unstacking would begin each pool with evictions, and some faults need a surge first.
            "allow": {"statefulSets": True, "gathering": True},
            "prometheus": {"url": box.prometheus.url},
            "search": {"effort": 0},
            "interval": "500ms",
        }
        async with Witness(box.api, apps, BUDGETS) as self._witness:
            await configure(box, quick(**config))
            for (method, fault), pool in zip(faults, pools, strict=True):
                outage = fault in OUTAGES
                await (getattr(self, fault)(pool) if outage else self._kill(pool, fault))
                self.faults[method, fault] += 1
            await self._judge()
        await configure(box, quick(**STILL))
        await box.reset(restore=False)

    async def _judge(self):
        witness, seen = self._witness, None

        async def at_rest():
            nonlocal seen
            cycles = sum([await each.metric("cycles_total") for each in self._replicas])
            if witness.leftovers() or not seen or seen[0] != len(witness.moves):
                seen = len(witness.moves), cycles
            return cycles >= seen[1] + 4

        try:
            await until(at_rest, PATIENCE)
        except TimeoutError:
            self.violations += witness.leftovers() or ["the service did not come to rest"]
        self.violations += sorted(witness.violations)
        self.violations += ["a replica crashed" for r in self._replicas if "Traceback" in r.log]
        self.outcomes.update((m["spec"]["method"], phase(m)) for m in witness.moves.values())
        self.longest |= witness.longest

    def _when(self, pool, step, act=lambda move: move):
        """Acts in the very turn of the event loop in which a Move of the pool reaches the step."""
        done = asyncio.get_running_loop().create_future()

        def look(move, reached):
            meant = move["spec"]["to"] in pool.empty and move["spec"]["method"] == pool.method
            if meant and reached == step and not done.done() and (result := act(move)):
                done.set_result(result)

        self._witness.on_step = look
        return asyncio.wait_for(done, PATIENCE)

    async def _opened(self, pool, step, **act):
        reached = self._when(pool, step, **act)
        await pool.open(self._box)
        return await reached

    @contextlib.contextmanager
    def _arrivals_held(self, pool):
        self._box.kubelet.holds = lambda pod: pod["spec"]["nodeName"] in pool.empty
        yield
        self._box.kubelet.reset()

    async def _kill(self, pool, step):
        def strike(_):
            leader = next((each for each in self._replicas if each.leading), None)
            if leader:
                leader.process.send_signal(signal.SIGKILL)
            return leader

        if step == "RollingBack":
            with self._arrivals_held(pool):
                surge = await self._opened(pool, "Landing")
                struck = self._when(pool, step, strike)
                target = surge["spec"]["to"]
                await edit(self._box, kinds.NODE, target, {"spec": {"unschedulable": True}})
                victim = await struck
            await edit(self._box, kinds.NODE, target, {"spec": {"unschedulable": False}})
        else:
            victim = await self._opened(pool, step, act=strike)
        await victim.process.wait()
        moves = (await self._box.api.get(MOVES))["items"]
        self.orphaned.update(
            (move["spec"]["method"], phase(move)) for move in moves if phase(move) not in ENDED
        )
        await victim.__aenter__()

    async def restart(self, pool):
        await self._opened(pool, "Replacing")
        await self._box.restart_api_server()

    async def expiry(self, pool):
        await self._opened(pool, "Landing")
        await self._box.expire_watches()

    async def prometheus(self, pool):
        await self._opened(pool, "Steering")
        await self._box.prometheus.stop()
        await self._noticed("traffic_state", 1, state="stale")
        await self._box.prometheus.start()

    async def registration(self, pool):
        saved = await self._box.api.get(REGISTRATION)
        await self._opened(pool, "Replacing")
        await self._box.api.delete(REGISTRATION)
        await self._noticed("webhook_reachable", 0)
        await self._box.add(saved | {"metadata": {"name": "rescheduler"}})

    async def node(self, pool):
        """No pod serves on it yet, so any loss of service is ours."""
        box = self._box
        with self._arrivals_held(pool):
            move = await self._opened(pool, "Landing")
            target, uid = move["spec"]["to"], move["metadata"]["uid"]
            await box.api.delete(kinds.NODE.path(name=target))
            await until(lambda: phase(self._witness.moves[uid]) in ENDED, PATIENCE, "its Move")
            # As the pod garbage collector would, a minute later.
            await box.api.request(
                "DELETE",
                kinds.POD.path("default"),
                params={"fieldSelector": f"spec.nodeName={target}", "gracePeriodSeconds": 0},
            )

    async def _noticed(self, metric, value, **labels):
        async def shown():
            for each in self._replicas:
                exported = f"rescheduler_{metric}" in (await each.get("/metrics"))[1]
                if exported and await each.metric(metric, **labels) == value:
                    return True
            return False

        await until(shown, PATIENCE, f"the metric {metric}")


@contextlib.asynccontextmanager
async def fault_run(box):
    """On a sandbox with k8s/ installed."""
    async with contextlib.AsyncExitStack() as stack:
        balancer = await stack.enter_async_context(Balancer())
        replicas = [
            await stack.enter_async_context(balancer.replica(box, "--lease-duration", "4"))
            for _ in range(2)
        ]
        await steering_works(box)
        yield Run(box, replicas)
