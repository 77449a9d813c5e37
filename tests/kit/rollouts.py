"""A cluster of chains of services, and rollouts and scaling of all of them on the sandbox."""

import asyncio
import random
import time
import uuid
from collections import Counter, defaultdict
from itertools import pairwise

import msgspec

from rescheduler.cluster import kinds
from rescheduler.kube.informers import read_once
from rescheduler.planner import History, plan
from rescheduler.sandbox import objects, until
from rescheduler.sandbox.observer import Observer
from tests.kit.cases import spreading
from tests.kit.planning import policy, traffic
from tests.kit.service import PATIENCE


def chains(seed, spread=False, nodes=12, apps=6, length=4, full=0.45):
    """Each service has three replicas on random nodes. Returns the objects and the flows."""
    rng = random.Random(seed)
    zones = {zone: [f"{zone}{n}" for n in range(nodes // 3)] for zone in "abc"}
    made = [objects.node(name, zone=zone) for zone, names in zones.items() for name in names]
    free, flows = {name: 4000 for names in zones.values() for name in names}, []
    mean = full * 4000 * len(free) / (3 * apps * length)
    for app in range(apps):
        names = [f"app{app}-{tier}" for tier in range(length)]
        flows += [(*ends, rng.uniform(10e6, 40e6)) for ends in pairwise(names)]
        for name in names:
            cpu, on = int(mean * rng.uniform(0.6, 1.4)), []
            for own in zones.values():
                roomy = [n for n in (own if spread else free) if free[n] >= cpu and n not in on]
                on.append(rng.choice(roomy))
                free[on[-1]] -= cpu
            spec = spreading(name) if spread else None
            made += objects.deployment(name, on, cpu=f"{cpu}m", spec=spec)
            made.append(objects.service(name, trafficDistribution="PreferSameNode"))
    return made, flows


def new_release():
    return {"spec": {"template": {"metadata": {"annotations": {"release": uuid.uuid4().hex}}}}}


async def deployments(box):
    return (await box.api.get(kinds.DEPLOYMENT.path()))["items"]


async def change(box, patch, which=None, patience=PATIENCE):
    """Patches some Deployments at once, or all of them, and waits until they are at rest.

    `patch` is a function of the Deployment. Ours is left out.
    """
    chosen = [
        each
        for each in await deployments(box)
        if each["metadata"]["namespace"] != "kube-system"
        if which is None or each["metadata"]["name"] in which
    ]
    paths = [
        kinds.DEPLOYMENT.path(x["metadata"]["namespace"], x["metadata"]["name"]) for x in chosen
    ]
    await asyncio.gather(
        *(box.api.patch(path, patch(x)) for path, x in zip(paths, chosen, strict=True))
    )

    async def done():
        while paths and _at_rest(await box.api.get(paths[-1])):
            paths.pop()
        return not paths

    await until(done, patience, "the Deployments to come to rest")


def _at_rest(deployment):
    status, wanted = deployment["status"], deployment["spec"]["replicas"]
    counts = (status.get(key, 0) for key in ("replicas", "updatedReplicas", "availableReplicas"))
    return status["observedGeneration"] == deployment["metadata"]["generation"] and set(counts) == {
        wanted
    }


async def roll_out_all(box, which=None, patience=PATIENCE):
    await change(box, lambda _: new_release(), which, patience)


async def scale_all(box, replicas, which=None):
    await change(box, lambda _: {"spec": {"replicas": replicas}}, which)


async def layout(box):
    """By app, the nodes of its pods that are not terminating."""
    found = defaultdict(list)
    for pod in await box.pods():
        if (
            "deletionTimestamp" not in pod["metadata"]
            and pod["metadata"]["namespace"] != "kube-system"
        ):
            found[pod["metadata"]["labels"]["app"]].append(pod["spec"].get("nodeName", ""))
    return {app: sorted(nodes) for app, nodes in found.items()}


async def whole_plan(box, flows, **config):
    """What would be worth moving once the pods are old enough."""

    async def stopped():
        return not any("deletionTimestamp" in pod["metadata"] for pod in await box.pods())

    await until(stopped, PATIENCE, "the old pods to stop")
    taken = msgspec.structs.replace(await read_once(box.api), traffic=traffic(*flows))
    return plan(taken, policy(**config), History(), time.time() + 3600, until_stable=True)


class Spreads(Observer):
    """Records each app's greatest skew over three zones. A node's name starts with its zone."""

    def __init__(self, api):
        super().__init__(api)
        self._zones = defaultdict(dict)
        self.skew = Counter()

    def listed(self, item):
        super().listed(item)
        self._place(item)

    def put(self, item):
        super().put(item)
        if app := self._place(item):
            counts = [list(self._zones[app].values()).count(zone) for zone in "abc"]
            self.skew[app] = max(self.skew[app], max(counts) - min(counts))

    def _place(self, item):
        pod = msgspec.json.decode(item)
        metadata, app = pod["metadata"], pod["metadata"].get("labels", {}).get("app")
        if "deletionTimestamp" in metadata:
            self._zones[app].pop(metadata["uid"], None)
        elif node := pod["spec"].get("nodeName"):
            self._zones[app][metadata["uid"]] = node[0]
        return app
