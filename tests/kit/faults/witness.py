"""An outside observer. It reads plain JSON from the API server, with none of the service's code."""

import asyncio
import contextlib
import json
import time
from collections import Counter, defaultdict

from rescheduler.errors import UserError
from rescheduler.sandbox import until
from tests.kit.detached import is_detached

PODS = "/api/v1/pods"
MOVES = "/apis/rescheduler.io/v1alpha1/moves"
RUNNING = ("Steering", "Replacing", "Landing", "Evicting", "RollingBack")
MISSES = ("Missed", "Failed")
LONGEST_AT_GATE = 25
ENDED = ("Succeeded", *MISSES, "Cancelled", "Interrupted", "Expired")


def phase(move):
    return move.get("status", {}).get("phase", "Pending")


def state(pod):
    metadata, spec = pod["metadata"], pod["spec"]
    if "deletionTimestamp" in metadata:
        return "leaving"
    if spec.get("schedulingGates"):
        return "gated"
    if is_detached(pod):
        return "detached"
    return "bound" if spec.get("nodeName") else "pending"


def app_of(pod):
    return pod["metadata"].get("labels", {}).get("app")


def serves(pod):
    ready = {"type": "Ready", "status": "True"}.items()
    conditions = pod["status"].get("conditions", ())
    return state(pod) != "leaving" and any(ready <= each.items() for each in conditions)


def _unschedulable(pod):
    return [c for c in pod["status"].get("conditions", ()) if c.get("reason") == "Unschedulable"]


class Witness:
    """`apps` gives each app label its replicas and the fewest that must serve at all times."""

    def __init__(self, api, apps, budgets):
        self._api, self.apps, self._budgets = api, apps, budgets
        self.pods, self.moves = {}, {}
        self.violations = set()
        # Nodes whose pods serve no longer, whatever they say, and pods that must not be evicted.
        self.dead, self.spared = set(), set()
        self._uids, self._running = defaultdict(set), {}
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
            if state(pod) != "bound" and (app_of(pod) in self.apps or state(pod) == "gated")
        ]
        serving = Counter(app_of(p) for p in self.pods.values() if serves(p))
        found += [
            f"{app} has {serving[app]} of {replicas} replicas"
            for app, (replicas, _) in self.apps.items()
            if serving[app] != replicas
        ]
        return found + [
            f"Move {move['metadata']['name']} is {phase(move)}"
            for move in self.moves.values()
            if phase(move) not in ENDED
        ]

    def own_moves(self):
        """Those that the service made."""
        return [m for m in self.moves.values() if not m["metadata"]["name"].startswith("forged-")]

    def alive(self, app):
        return sum(state(each) != "leaving" for each in self._pods_of(app))

    def _pods_of(self, app):
        return [self.pods[uid] for uid in self._uids[app] if uid in self.pods]

    async def _follow(self, path, table, judge):
        """Every event is judged. Only across a restart of the API server can one be missed."""
        while True:
            with contextlib.suppress(UserError):
                listed = await self._api.get(path)
                table.clear()
                table.update({each["metadata"]["uid"]: each for each in listed["items"]})
                self._listed.add(path)
                if path == MOVES:
                    self._running.clear()
                else:
                    self._index(listed["items"])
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

    def _index(self, pods):
        for pod in pods:
            self._uids[app_of(pod)].add(pod["metadata"]["uid"])

    def _judge_pod(self, pod):
        uid, app, now = pod["metadata"]["uid"], app_of(pod), time.monotonic()
        self._index([pod])
        before, since = self._since.get(uid, (None, now))
        if before == "gated" or (before in ("detached", "pending") and app in self.apps):
            self.longest[before] = max(self.longest[before], now - since)
        if self.longest["gated"] > LONGEST_AT_GATE:
            self.violations.add(f"a pod was gated for over {LONGEST_AT_GATE} s")
        self._since[uid] = state(pod), since if before == state(pod) else now
        if uid in self.spared and (state(pod) == "leaving" or uid not in self.pods):
            self.violations.add(f"pod {pod['metadata']['name']} was evicted, though it must stay")
        if any("volume" in each.get("message", "").lower() for each in _unschedulable(pod)):
            self.violations.add(f"pod {pod['metadata']['name']} was Pending for its volume")
        if app not in self.apps:
            return
        if state(pod) == "gated":
            name = pod["metadata"]["annotations"].get("rescheduler.io/move")
            for move in self._running.values():
                if move["metadata"]["name"] == name:
                    self.on_step(move, "Gated")
        (replicas, floor), pods = self.apps[app], self._pods_of(app)
        serving = [each for each in pods if serves(each)]
        if len(serving) < floor:
            self.violations.add(f"{app} fell to {len(serving)} serving, below its {floor}")
        left = state(pod) == "leaving" and before != "leaving" and pod["spec"].get("nodeName")
        was_ready = any(
            c["type"] == "Ready" and c["status"] == "True"
            for c in pod["status"].get("conditions", ())
        )
        if (
            left
            and was_ready
            and left not in self.dead
            and self.dead >= {p["spec"]["nodeName"] for p in serving}
        ):
            self.violations.add(f"{app} lost its last pod on a live node")
        if (alive := self.alive(app)) > replicas + 1:
            self.violations.add(f"{app} had {alive} pods for {replicas} replicas")

    def _judge_move(self, move):
        self._running.pop(uid := move["metadata"]["uid"], None)
        if phase(move) in RUNNING and uid in self.moves:
            self._running[uid] = move
        running = [each["spec"] for each in self._running.values()]
        # The surges of a drain may meet on a node.
        apart = [
            s
            for s in running
            if not (s.get("trigger", "").startswith("drain") and s["method"] == "surge")
        ]
        for budget, keys in (
            ("concurrent", ["all"] * len(running)),
            ("perNode", [spec[end] for spec in apart for end in ("from", "to")]),
            ("perWorkload", [spec["workload"] for spec in running]),
        ):
            for key, count in Counter(keys).items():
                if count > self._budgets[budget]:
                    self.violations.add(f"budgets.{budget} was broken on {key}: {count} moves")
        self.on_step(move, phase(move))
