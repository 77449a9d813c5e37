"""A simulated kubelet, the only part of the sandbox that is not the real program."""

import asyncio
import contextlib
import ipaddress
import itertools
import logging
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

import msgspec

from rescheduler.cluster.decoding.wire import Json
from rescheduler.cluster.kinds import POD
from rescheduler.errors import UserError
from rescheduler.kube.client import Api
from rescheduler.kube.failures import ApiError
from rescheduler.kube.watch import Watch
from rescheduler.sandbox.objects import running_status

log = logging.getLogger(__name__)

DELAY = 0.1
PARALLEL = 16

Step = Callable[[Json], Awaitable[None]]


def _nothing(pod: Json) -> bool:
    return False


class Kubelet:
    """Reports bound pods as running and removes terminating ones, for every node.

    It leaves a pod alone once Ready, so a test can patch in any status.
    """

    def __init__(self, api: Api) -> None:
        # In seconds. A function gives each pod a time of its own.
        self.start_delay: float | Callable[[Json], float] = DELAY
        self.stop_delay = DELAY
        self.watch = Watch(api, POD, self, field_selector="spec.nodeName!=")
        self._api = api
        self._holds: Callable[[Json], bool] = _nothing
        self._held: dict[str, Json] = {}
        self._steps: dict[str, tuple[Step, asyncio.Task[None]]] = {}
        self._listed: set[str] = set()
        self._addresses = (ipaddress.ip_address("10.64.0.1") + n for n in itertools.count())
        self._turns = asyncio.Semaphore(PARALLEL)
        self._tasks = asyncio.TaskGroup()

    @property
    def holds(self) -> Callable[[Json], bool]:
        """The predicate that picks starting pods to keep Running but not Ready.

        Assigning another lets the pods that it does not pick become Ready.
        """
        return self._holds

    @holds.setter
    def holds(self, holds: Callable[[Json], bool]) -> None:
        self._holds = holds
        for uid, pod in list(self._held.items()):
            if not holds(pod):
                self._schedule(self._start, self._held.pop(uid), 0)

    def reset(self) -> None:
        """Restores the default delays, and lets every held pod become Ready."""
        self.start_delay = self.stop_delay = DELAY
        self.holds = _nothing

    async def run(self) -> None:
        """Watches bound pods and acts on them, until it is cancelled."""
        async with self._tasks:
            await self.watch.run()

    def begin(self) -> None:
        """Starts a relist of the pods."""
        self._listed.clear()

    def listed(self, item: msgspec.Raw) -> None:
        """Handles one pod of a relist."""
        self._listed.add(self._see(item))

    def commit(self) -> None:
        """Ends a relist, and forgets the pods that were not in it."""
        for uid in self._steps.keys() - self._listed:
            self._forget(uid)

    def put(self, item: msgspec.Raw) -> None:
        """Schedules the start or the removal of a pod that was added or modified."""
        self._see(item)

    def drop(self, item: msgspec.Raw) -> None:
        """Forgets a deleted pod, and cancels its pending step."""
        self._forget(msgspec.json.decode(item)["metadata"]["uid"])

    def _see(self, item: msgspec.Raw) -> str:
        pod = msgspec.json.decode(item)
        uid: str = pod["metadata"]["uid"]
        step, _ = self._steps.get(uid, (None, None))
        if "deletionTimestamp" in pod["metadata"]:
            if step != self._remove:
                self._schedule(self._remove, pod, self.stop_delay)
        elif step is None and pod["status"]["phase"] == "Pending":
            delay = self.start_delay(pod) if callable(self.start_delay) else self.start_delay
            self._schedule(self._start, pod, delay)
        return uid

    def _forget(self, uid: str) -> None:
        self._held.pop(uid, None)
        if uid in self._steps:
            self._steps.pop(uid)[1].cancel()

    def _schedule(self, step: Step, pod: Json, delay: float) -> None:
        uid = pod["metadata"]["uid"]
        self._forget(uid)
        task = self._tasks.create_task(self._carry_out(step, pod, delay), name=f"kubelet {uid}")
        self._steps[uid] = step, task

    async def _carry_out(self, step: Step, pod: Json, delay: float) -> None:
        await asyncio.sleep(delay)
        # Through an outage of the API server. The step is cancelled if the pod goes meanwhile.
        while True:
            with contextlib.suppress(UserError):
                async with self._turns:
                    return await step(pod)
            await asyncio.sleep(0.5)

    async def _start(self, pod: Json) -> None:
        holds = self._holds
        try:
            held = holds(pod)
        except Exception:  # One faulty predicate must not stop the kubelet for good.
            log.exception("`holds` failed on the pod %s", pod["metadata"]["name"])
            held = False
        uid = pod["metadata"]["uid"]
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        address = pod["status"].setdefault("podIP", str(next(self._addresses)))
        status = running_status(pod["spec"], address, now, ready=not held)
        # A strategic merge keeps the conditions that others have set.
        await self._api.request(
            "PATCH",
            _path(pod, "status"),
            {"metadata": {"uid": uid}, "status": status},
            media="strategic-merge-patch+json",
        )
        if held and holds is not self._holds:
            await self._start(pod)
        elif held:
            self._held[uid] = pod

    async def _remove(self, pod: Json) -> None:
        try:
            await self._api.delete(_path(pod), uid=pod["metadata"]["uid"], grace=0)
        except ApiError as error:
            if error.status != 409:
                raise


def _path(pod: Json, subresource: str = "") -> str:
    return POD.path(pod["metadata"]["namespace"], pod["metadata"]["name"], subresource)
