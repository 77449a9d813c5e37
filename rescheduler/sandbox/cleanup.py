"""Empties a cluster in a moment, where deleting its namespaces would take many seconds."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec

from rescheduler.cluster.decoding.wire import Json
from rescheduler.cluster.kinds import EVENT, NAMESPACE, POD, SERVICE_ACCOUNT, Kind
from rescheduler.kube.client import Api
from rescheduler.kube.failures import ApiError
from rescheduler.kube.watch import list_pages
from rescheduler.sandbox.polling import until

_SYSTEM_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease")
# What the API server keeps up by itself, and CRDs, which are slow to come and go.
_SPARED_GROUPS = (
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
)


class _Metadata(msgspec.Struct, rename="camel"):
    name: str
    namespace: str = ""
    finalizers: list[str] = []
    owner_references: list[Json] = []
    managed_fields: list[Json] = []


class _Object(msgspec.Struct):
    metadata: _Metadata


class Cleanup:
    """Deletes all but Kubernetes' own objects and those in `kept`, with what they own."""

    def __init__(self, api: Api, kinds: list[Kind], kept: Iterable[Json]) -> None:
        self._api = api.urgent(timeout=120)
        self._kept = {
            (each["kind"], each["metadata"].get("namespace", ""), each["metadata"]["name"])
            for each in kept
        }
        self._kinds = [
            kind
            for kind in kinds
            if kind.group not in _SPARED_GROUPS and kind not in (NAMESPACE, EVENT)
        ]

    async def run(self) -> None:
        """Deletes the objects and waits until they are gone."""
        # Webhooks could refuse the rest, and owners would replace their pods.
        for groups in ("admissionregistration.k8s.io",), ("apps", "batch"):
            await self._clear_all([kind for kind in self._kinds if kind.group in groups])
        doomed = [each.name for each in await self._list(NAMESPACE) if self._added(NAMESPACE, each)]
        # Once a namespace is terminating, no controller can put anything back into it.
        await asyncio.gather(*(self._delete(NAMESPACE.path(name=name)) for name in doomed))
        await until(lambda: self._clear_all(self._kinds), 120, "the sandbox to empty")
        await self._clear(EVENT)
        await asyncio.gather(*map(self._finalize, doomed))
        marks = ("/metadata/labels", "/metadata/annotations")
        bare = [{"op": "add", "path": path, "value": {}} for path in marks]
        for name in _SYSTEM_NAMESPACES:
            await self._api.patch(NAMESPACE.path(name=name), bare)

    async def _clear_all(self, kinds: list[Kind]) -> bool:
        """Returns whether there was nothing left to delete."""
        return not any(await asyncio.gather(*map(self._clear, kinds)))

    async def _clear(self, kind: Kind) -> bool:
        added, shared = defaultdict(list), set()
        for each in await self._list(kind):
            if self._added(kind, each):
                added[each.namespace].append(each)
            else:
                shared.add(each.namespace)
        for namespace, objects in added.items():
            for each in objects:
                path = kind.path(namespace, each.name)
                if each.finalizers:
                    with _tolerating_races():
                        await self._api.patch(path, {"metadata": {"finalizers": None}})
                if namespace in shared:
                    await self._delete(path)
            if namespace not in shared:
                await self._delete(kind.path(namespace), grace=0 if kind == POD else None)
        return bool(added)

    def _added(self, kind: Kind, each: _Metadata) -> bool:
        if kind == NAMESPACE:
            return not self._keeps_namespace(each.name)
        if kind == SERVICE_ACCOUNT and each.name == "default":
            return not self._keeps_namespace(each.namespace)
        # The API server's own objects stay, but not a budget or quota whose status it wrote.
        authors = (
            entry.get("manager") for entry in each.managed_fields if "subresource" not in entry
        )
        if "kube-apiserver" in authors:
            return kind == EVENT
        # Endpoints belong to the Service of their name without saying so.
        names = [("Service" if kind.name == "Endpoints" else kind.name, each.name)]
        names += [(owner["kind"], owner["name"]) for owner in each.owner_references]
        return not any((what, each.namespace, name) in self._kept for what, name in names)

    def _keeps_namespace(self, name: str) -> bool:
        return name in _SYSTEM_NAMESPACES or (NAMESPACE.name, "", name) in self._kept

    async def _list(self, kind: Kind) -> list[_Metadata]:
        found = []
        with _tolerating_races():
            async for page in list_pages(self._api, kind):
                found += [msgspec.json.decode(item, type=_Object).metadata for item in page]
        return found

    async def _delete(self, path: str, grace: int | None = None) -> None:
        with _tolerating_races():
            await self._api.delete(path, grace=grace)

    async def _finalize(self, namespace: str) -> None:
        async def gone() -> bool:
            with _tolerating_races():
                current = await self._api.get(NAMESPACE.path(name=namespace))
                path = NAMESPACE.path(name=namespace, subresource="finalize")
                await self._api.replace(path, current | {"spec": {"finalizers": []}})
            return not await self._api.find(NAMESPACE.path(name=namespace))

        await until(gone, what=f"the namespace {namespace} to go")


@contextlib.contextmanager
def _tolerating_races() -> Iterator[None]:
    """Controllers are deleting the same things, and discovery outlives a deleted CRD a moment."""
    try:
        yield
    except ApiError as error:
        if error.status not in (404, 409):
            raise
