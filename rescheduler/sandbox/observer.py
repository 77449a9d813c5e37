"""Measures availability from outside the service, by watching pods."""

import asyncio
from collections import Counter
from typing import Self

import msgspec

from rescheduler.cluster.decoding.wire import Json
from rescheduler.cluster.kinds import POD
from rescheduler.kube.client import Api
from rescheduler.kube.watch import Watch
from rescheduler.sandbox.objects import has_condition
from rescheduler.sandbox.polling import until


def serving(pod: Json) -> bool:
    """Returns whether a pod is Ready and not terminating."""
    return has_condition(pod["status"], "Ready") and "deletionTimestamp" not in pod["metadata"]


class Observer:
    """Records the fewest pods of each app that were ever serving.

    It sees every watch event, so no gap is too short for it. Apps are keyed "namespace/app label".
    """

    def __init__(self, api: Api) -> None:
        self._watch = Watch(api, POD, self)
        self._serving: dict[str, str] = {}
        self._listing: dict[str, str] = {}
        self._now: Counter[str] = Counter()
        self.at_first: dict[str, int] = {}
        self.fewest: dict[str, int] = {}
        # Serving pods that were taken away.
        self.departures = 0

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._watch.run(), name="observer")
        await until(lambda: self._watch.synced, what="the observer's first list")
        return self

    async def __aexit__(self, *_: object) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    def begin(self) -> None:
        """Starts a relist of the pods."""
        self._listing = {}

    def listed(self, item: msgspec.Raw) -> None:
        """Notes one pod of a relist."""
        uid, app, serves = _read(item)
        if serves:
            self._listing[uid] = app

    def commit(self) -> None:
        """Ends a relist, and replaces the counts with those that it found."""
        self.departures += len(self._serving.keys() - self._listing.keys())
        self._serving, self._now = self._listing, Counter(self._listing.values())
        self.at_first = self.at_first or dict(self._now)
        for app in self.at_first:
            self._note(app)

    def put(self, item: msgspec.Raw) -> None:
        """Updates the counts for a pod that was added or modified."""
        self._see(*_read(item))

    def drop(self, item: msgspec.Raw) -> None:
        """Updates the counts for a deleted pod."""
        self._see(*_read(item)[:2], False)

    def _see(self, uid: str, app: str, serves: bool) -> None:
        if serves and uid not in self._serving:
            self._serving[uid] = app
            self._now[app] += 1
        elif not serves and uid in self._serving:
            del self._serving[uid]
            self._now[app] -= 1
            self.departures += 1
            self._note(app)

    def _note(self, app: str) -> None:
        if app in self.at_first:
            self.fewest[app] = min(self.fewest.get(app, self.at_first[app]), self._now[app])


def _read(item: msgspec.Raw) -> tuple[str, str, bool]:
    pod = msgspec.json.decode(item)
    metadata = pod["metadata"]
    app = f"{metadata['namespace']}/{metadata.get('labels', {}).get('app', metadata['name'])}"
    return metadata["uid"], app, serving(pod)
