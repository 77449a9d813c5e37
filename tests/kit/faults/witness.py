"""An outside observer. It reads plain JSON from the API server, with none of the service's code."""

import asyncio
import contextlib
import json
import time
from collections import Counter

from rescheduler.errors import UserError
from rescheduler.sandbox import until

PODS = "/api/v1/pods"
MOVES = "/apis/rescheduler.io/v1alpha1/moves"
RUNNING = ("Steering", "Replacing", "Landing", "Evicting", "RollingBack")
ENDED = ("Succeeded", "Missed", "Failed", "Cancelled", "Interrupted", "Expired")


def phase(move):
    return move.get("status", {}).get("phase", "Pending")


def state(pod):
    metadata, spec = pod["metadata"], pod["spec"]
    if "deletionTimestamp" in metadata:
        return "leaving"
    if spec.get("schedulingGates"):
        return "gated"
    if not any(owner.get("controller") for owner in metadata.get("ownerReferences", ())):
        return "detached"
    return "bound" if spec.get("nodeName") else "pending"


def serves(pod):
    ready = {"type": "Ready", "status": "True"}.items()
    conditions = pod["status"].get("conditions", ())
    return state(pod) != "leaving" and any(ready <= each.items() for each in conditions)


class Witness:
    """`apps` gives each app label its replicas and the fewest that must serve at all times."""

    def __init__(self, api, apps, budgets):
        self._api, self._apps, self._budgets = api, apps, budgets
        self.pods, self.moves = {}, {}
        self.violations = set()
        # In seconds, for the states gated, detached and pending.
        self.longest = Counter()
        # Called with a Move and its step: a new phase, or "Gated" when its replacement appears.
        self.on_step = lambda move, step: None
        self._since, self._listed = {}, set()

    async def __aenter__(self):
        self._tasks = [
            asyncio.create_task(self._follow(PODS, self.pods, self._judge_pod)),
            asyncio.create_task(self._follow(MOVES, self.moves, self._judge_move)),
        ]
        await until(lambda: len(self._listed) == 2, what="the witness's first lists")
        return self

    async def __aexit__(self, *_):
        for task in self._tasks:
            task.cancel()
        for task in self._tasks:
            with contextlib.suppress(asyncio.CancelledError):
                await task

    def leftovers(self):
        """All that is not as in a healthy cluster at rest."""
        found = [
            f"pod {pod['metadata']['name']} is {state(pod)}"
            for pod in self.pods.values()
            if state(pod) != "bound"
        ]
        serving = Counter(p["metadata"]["labels"]["app"] for p in self.pods.values() if serves(p))
        found += [
            f"{app} has {serving[app]} of {replicas} replicas"
            for app, (replicas, _) in self._apps.items()
            if serving[app] != replicas
        ]
        return found + [
            f"Move {move['metadata']['name']} is {phase(move)}"
            for move in self.moves.values()
            if phase(move) not in ENDED
        ]

    async def _follow(self, path, table, judge):
        """Every event is judged. Only across a restart of the API server can one be missed."""
        while True:
            with contextlib.suppress(UserError):
                listed = await self._api.get(path)
                table.clear()
                table.update({each["metadata"]["uid"]: each for each in listed["items"]})
                self._listed.add(path)
                for each in listed["items"]:
                    judge(each)
                await self._watch(path, listed["metadata"]["resourceVersion"], table, judge)
            await asyncio.sleep(0.05)

    async def _watch(self, path, version, table, judge):
        rest = b""
        api = self._api.urgent(3600)
        async with api.stream(path, watch="true", resourceVersion=version) as chunks:
            async for chunk in chunks:
                *lines, rest = (rest + chunk).split(b"\n")
                for event in map(json.loads, lines):
                    if event["type"] == "ERROR":
                        return
                    changed = event["object"]
                    table[changed["metadata"]["uid"]] = changed
                    if event["type"] == "DELETED":
                        del table[changed["metadata"]["uid"]]
                    judge(changed)

    def _judge_pod(self, pod):
        uid, app, now = pod["metadata"]["uid"], pod["metadata"]["labels"]["app"], time.monotonic()
        before, since = self._since.get(uid, (None, now))
        if before in ("gated", "detached", "pending"):
            self.longest[before] = max(self.longest[before], now - since)
        self._since[uid] = state(pod), since if before == state(pod) else now
        if state(pod) == "gated":
            name = pod["metadata"]["annotations"].get("rescheduler.io/move")
            for move in self.moves.values():
                if move["metadata"]["name"] == name:
                    self.on_step(move, "Gated")
        replicas, floor = self._apps[app]
        pods = [each for each in self.pods.values() if each["metadata"]["labels"]["app"] == app]
        if (serving := sum(map(serves, pods))) < floor:
            self.violations.add(f"{app} fell to {serving} serving, below its {floor}")
        if (alive := sum(state(each) != "leaving" for each in pods)) > replicas + 1:
            self.violations.add(f"{app} had {alive} pods for {replicas} replicas")

    def _judge_move(self, move):
        running = [each["spec"] for each in self.moves.values() if phase(each) in RUNNING]
        for budget, keys in (
            ("concurrent", ["all"] * len(running)),
            ("perNode", [spec[end] for spec in running for end in ("from", "to")]),
            ("perWorkload", [spec["workload"] for spec in running]),
        ):
            for key, count in Counter(keys).items():
                if count > self._budgets[budget]:
                    self.violations.add(f"budgets.{budget} was broken on {key}: {count} moves")
        self.on_step(move, phase(move))
