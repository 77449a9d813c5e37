"""Stores shared state in a ConfigMap or Secret, with optimistic concurrency."""

from rescheduler.cluster.decoding.wire import Json
from rescheduler.cluster.kinds import Kind
from rescheduler.kube.client import Api


class StateObject:
    """A ConfigMap or Secret whose `data` the replicas read and update.

    The manifests ship it empty, so that our permissions can be limited to its name.
    """

    def __init__(self, api: Api, kind: Kind, namespace: str, name: str) -> None:
        self._api, self._kind, self._namespace, self._name = api, kind, namespace, name
        self._last: Json | None = None

    async def read(self) -> dict[str, str]:
        """Returns the object's data, which is empty if the object does not exist."""
        self._last = await self._api.find(self._kind.path(self._namespace, self._name))
        return dict((self._last or {}).get("data") or {})

    async def write(self, data: dict[str, str]) -> None:
        """Replaces the object's data, and creates the object if need be.

        Raises a 409 if someone else has written since our last read or write.
        """
        if self._last is None:
            fresh = {"metadata": {"name": self._name}, "data": data}
            self._last = await self._api.create(self._kind.path(self._namespace), fresh)
        else:
            path = self._kind.path(self._namespace, self._name)
            self._last = await self._api.replace(path, self._last | {"data": data})


class ReadOnlyState(StateObject):
    """A state object that our account may not write, so that writes last only for the process."""

    _kept: dict[str, str] | None = None

    async def read(self) -> dict[str, str]:
        """Returns what was last written, or else what is stored."""
        return await super().read() if self._kept is None else dict(self._kept)

    async def write(self, data: dict[str, str]) -> None:
        """Keeps the data in memory."""
        self._kept = data
