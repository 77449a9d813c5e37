"""Two real replicas, the faults, and what came of them."""

import asyncio
import contextlib
from collections import Counter

from rescheduler.sandbox import until
from rescheduler.sandbox.service import configure
from tests.kit.faults import actors, hazards, members, outages
from tests.kit.faults.pools import Pool
from tests.kit.faults.witness import ENDED, Witness, phase
from tests.kit.proxies import Balancer
from tests.kit.service import STILL, quick, steering_works

PATIENCE = 240
# By name, each fault that is no kill, with the method of move that it needs, if either.
FAULTS = {
    fault.__name__: (fault, method)
    for fault, method in (
        (outages.restart, None),
        (outages.expiry, None),
        (outages.prometheus, None),
        (outages.registration, None),
        (outages.target_deleted, "surge"),
        (hazards.origin_dies, "surge"),
        (hazards.pods_crash, None),
        (hazards.node_starts_nothing, None),
        (hazards.adopter, "surge"),
        (hazards.careless_tenant, None),
        (hazards.pod_security, None),
        (hazards.eviction_webhook, None),
        (hazards.full_quota, None),
        (hazards.autoscaler, "surge"),
        (members.slow_stop, "member"),
        (members.leader_changes, "member"),
        (members.member_fails, "member"),
        (hazards.burst, None),
        (hazards.approval_lifted, None),
        (hazards.emergency_stop, "surge"),
        (actors.assisted_drain, "surge"),
        (actors.own_drain, None),
        (actors.uncordon, "surge"),
        (actors.rollout, "surge"),
        (actors.leaderless_rollout, "surge"),
        (actors.jobs, None),
        (actors.throttling, None),
    )
}
BUDGETS = {
    "concurrent": 16,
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
        self.box, self.replicas = box, replicas
        self.faults, self.outcomes, self.longest = Counter(), Counter(), Counter()
        # The method and phase of each Move that a killed leader really left behind.
        self.orphaned = Counter()
        self.violations = []
        self._config = {
            "budgets": BUDGETS,
            # Unstacking would begin each pool with evictions, and some faults need a surge first.
            "allow": {"statefulSets": True, "gathering": True},
            # Nodes come and go here, but by the faults.
            "nodes": {"autoscaled": "none"},
            "prometheus": {"url": box.prometheus.url},
            "search": {"effort": 0},
            "interval": "500ms",
        }

    @property
    def made(self):
        return sum(n for (_, outcome), n in self.outcomes.items() if outcome == "Succeeded")

    async def lap(self, faults, crowded, report=lambda fault: None):
        """Each fault strikes a pool of its own. Nothing waits for the last fault's moves to end."""
        box = self.box
        pools = [Pool(i, crowded, method) for i, (method, _) in enumerate(faults)]
        await box.add(pool.objects for pool in pools)
        await box.prometheus.load(flow for pool in pools for flow in pool.flows)
        apps = {app: counts for pool in pools for app, counts in pool.apps.items()}
        async with Witness(box.api, apps, BUDGETS) as self.witness:
            self.witness.spared |= {
                uid
                for uid, pod in self.witness.pods.items()
                if any(pod["metadata"]["name"] in pool.staying for pool in pools)
            }
            await configure(box, quick(**self._config))
            for (method, fault), pool in zip(faults, pools, strict=True):
                report(fault)
                if fault in FAULTS:
                    await FAULTS[fault][0](self, pool)
                else:
                    await outages.kill(self, pool, fault)
                self.faults[method, fault] += 1
            await self._judge()
        await configure(box, quick(**STILL))
        await box.reset(restore=False)

    async def _judge(self):
        witness, seen = self.witness, None

        async def at_rest():
            nonlocal seen
            cycles = await self._cycles()
            if witness.leftovers() or not seen or seen[0] != len(witness.moves):
                seen = len(witness.moves), cycles
            return cycles >= seen[1] + 4

        try:
            await self.until(at_rest)
        except TimeoutError:
            self.violations += witness.leftovers() or ["the service did not come to rest"]
        self.violations += sorted(witness.violations)
        self.violations += [
            f"a replica crashed: {replica.log[replica.log.index('Traceback') :][:3000]}"
            for replica in self.replicas
            if "Traceback" in replica.log
        ]
        self.outcomes.update((m["spec"]["method"], phase(m)) for m in witness.own_moves())
        self.longest |= witness.longest

    def expect(self, holds, otherwise):
        self.violations += [] if holds else [otherwise]

    def until(self, predicate, what=""):
        return until(predicate, PATIENCE, what)

    def moves_in(self, pool):
        return [m for m in self.witness.moves.values() if m["metadata"]["namespace"] == pool.name]

    async def ended(self, move):
        uid = move["metadata"]["uid"]
        await self.until(lambda: phase(self.witness.moves[uid]) in ENDED, "a Move to end")
        return self.witness.moves[uid]

    async def _cycles(self):
        return sum([await each.metric("cycles_total") for each in self.replicas])

    async def cycles(self, count=3):
        goal = await self._cycles() + count

        async def passed():
            return await self._cycles() >= goal

        await self.until(passed, "some cycles")

    @contextlib.asynccontextmanager
    async def configured(self, **keys):
        await configure(self.box, quick(**self._config, **keys))
        await self.cycles(4)
        yield
        await configure(self.box, quick(**self._config))
        await self.cycles(4)

    def when(self, pool, step, act=lambda move: move):
        """Acts in the very turn of the event loop in which a Move of the pool reaches the step."""
        done = asyncio.get_running_loop().create_future()

        def look(move, reached):
            meant = move["spec"]["to"] in pool.empty and move["spec"]["method"] == pool.method
            if meant and reached == step and not done.done() and (result := act(move)):
                done.set_result(result)

        async def reached():
            async with asyncio.timeout(PATIENCE):
                return await done

        self.witness.on_step = look
        return reached()

    async def opened(self, pool, step, **act):
        reached = self.when(pool, step, **act)
        await pool.open(self.box)
        return await reached

    @contextlib.contextmanager
    def arrivals_held(self, pool):
        self.box.kubelet.holds = lambda pod: pod["spec"]["nodeName"] in pool.empty
        yield
        self.box.kubelet.reset()

    async def noticed(self, metric, value, **labels):
        async def shown():
            for each in self.replicas:
                exported = f"rescheduler_{metric}" in (await each.get("/metrics"))[1]
                if exported and await each.metric(metric, **labels) == value:
                    return True
            return False

        await self.until(shown, f"the metric {metric}")


@contextlib.asynccontextmanager
async def fault_run(box, lease=4):
    """On a sandbox with k8s/ installed."""
    async with contextlib.AsyncExitStack() as stack:
        balancer = await stack.enter_async_context(Balancer())
        replicas = [
            await stack.enter_async_context(balancer.replica(box, "--lease-duration", str(lease)))
            for _ in range(2)
        ]
        await steering_works(box)
        try:
            yield Run(box, replicas)
        except TimeoutError as error:
            for replica in replicas:
                error.add_note(f"The end of a replica's log:\n{replica.log[-5000:]}")
            raise
