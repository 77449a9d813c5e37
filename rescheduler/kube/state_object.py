"""A named object of our own, such as a Secret, that replicas read and update in turn."""

from rescheduler.cluster.kinds import Kind
from rescheduler.cluster.wire import Json
from rescheduler.kube.client import Api


class StateObject:
    """The manifests ship it empty, so that our rights can be limited to its name."""

    def __init__(self, api: Api, kind: Kind, namespace: str, name: str) -> None:
        self._api, self._kind, self._namespace, self._name = api, kind, namespace, name
        self._last: Json | None = None

    async def read(self) -> dict[str, str]:
        self._last = await self._api.find(self._kind.path(self._namespace, self._name))
        return dict((self._last or {}).get("data") or {})

    async def write(self, data: dict[str, str]) -> None:
        """Raises a 409 if someone else has written since our last read or write."""
        if self._last is None:
            fresh = {"metadata": {"name": self._name}, "data": data}
            self._last = await self._api.create(self._kind.path(self._namespace), fresh)
        else:
            path = self._kind.path(self._namespace, self._name)
            self._last = await self._api.replace(path, self._last | {"data": data})
