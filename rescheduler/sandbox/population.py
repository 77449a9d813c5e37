"""Creates built objects on a real API server, with each pod on the node that it names.

Pods come first, then their owners, which adopt them. So the real controllers own exactly those
pods, under their built names, and the template says nothing about where they run.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from copy import deepcopy

from rescheduler.cluster.decoding.wire import Json
from rescheduler.cluster.kinds import NAMESPACE, POD, SERVICE_ACCOUNT
from rescheduler.errors import ungrouped
from rescheduler.kube.client import Api
from rescheduler.kube.failures import ApiError
from rescheduler.sandbox.discovery import CRD, Discovery
from rescheduler.sandbox.objects import has_condition
from rescheduler.sandbox.polling import until

PARALLEL = 32
PATIENCE = 120

_OWNERS = ("ReplicaSet", "StatefulSet", "Deployment")
# Any other kind is in stage 0. A quota would refuse pods until its status is filled in, and a
# budget's first status should count them all.
_STAGES = {
    "CustomResourceDefinition": -2,
    "Namespace": -1,
    "Pod": 1,
    "ReplicaSet": 2,
    "StatefulSet": 2,
    "Deployment": 3,
    "PodDisruptionBudget": 4,
    "ResourceQuota": 4,
}
_ASSIGNED = ("uid", "creationTimestamp", "generation", "resourceVersion")


class Population:
    """The objects of one call of `Sandbox.add`, and the order in which to create them."""

    def __init__(self, api: Api, discovery: Discovery, objects: list[Json]) -> None:
        self._api = api
        self._discovery = discovery
        self._objects = objects
        self._owners = {_uid(each) for each in objects if each["kind"] in _OWNERS} - {""}
        self._owned: dict[str, list[Json]] = defaultdict(list)
        for each in objects:
            for owner in each["metadata"].get("ownerReferences", ()):
                self._owned[owner["uid"]].append(each)
        self._prepared: set[tuple[str, str]] = set()
        self._ready: set[str] = set()

    async def create(self) -> None:
        """Creates the objects stage by stage, and waits for each stage's status."""
        stages = defaultdict(list)
        for each in self._objects:
            stages[_STAGES.get(each["kind"], 0)].append(each)
        for _, objects in sorted(stages.items()):
            for each in objects:
                await self._prepare(each)
            # A controller that has yet to see what it should adopt would make its own.
            await _for_each(objects, self._create)
            await _for_each(objects, self._settle)
            if any(each["kind"] == CRD.name for each in objects):
                await self._discovery.await_crds()

    async def _prepare(self, manifest: Json) -> None:
        """Makes the namespace and the service account that the object takes for granted."""
        if not (await self._discovery.kind_of(manifest)).namespaced:
            return
        namespace = manifest["metadata"].get("namespace", "default")
        needed = [(NAMESPACE.path(), namespace)]
        if manifest["kind"] == "Pod":
            account = manifest["spec"].get("serviceAccountName", "default")
            needed.append((SERVICE_ACCOUNT.path(namespace), account))
        for path, name in needed:
            if (path, name) not in self._prepared:
                self._prepared.add((path, name))
                try:
                    await self._api.create(path, {"metadata": {"name": name}})
                except ApiError as error:
                    if error.reason != "AlreadyExists":
                        raise

    async def _create(self, manifest: Json) -> None:
        kind = await self._discovery.kind_of(manifest)
        body = deepcopy(manifest)
        metadata = body["metadata"]
        for key in _ASSIGNED:
            metadata.pop(key, None)
        owners = metadata.get("ownerReferences", ())
        metadata["ownerReferences"] = [each for each in owners if each["uid"] not in self._owners]
        if kind.name == "StatefulSet" and self._owned[_uid(manifest)]:
            # Its real revision is not known yet, and it would replace pods of any other.
            body["spec"]["updateStrategy"] = {"type": "OnDelete"}
        try:
            await self._api.create(kind.path(metadata.get("namespace", "default")), body)
        except ApiError as error:
            # These two may have been made for an earlier object, or by Kubernetes itself.
            if error.reason != "AlreadyExists" or kind not in (NAMESPACE, SERVICE_ACCOUNT):
                raise
            await self._api.patch(await self._discovery.path_of(body), body)

    async def _settle(self, manifest: Json) -> None:
        kind, spec = manifest["kind"], manifest.get("spec", {})
        if "name" not in manifest["metadata"]:
            return
        if kind == "Pod" and spec.get("nodeName"):
            status = await self._wait(manifest, lambda status: status["phase"] != "Pending")
            if has_condition(status, "Ready"):
                self._ready.add(_uid(manifest))
        elif kind in _OWNERS and self._owned[_uid(manifest)]:
            await self._settle_owner(manifest)
        elif kind in (*_OWNERS, "PodDisruptionBudget"):
            await self._wait(manifest, lambda status: "observedGeneration" in status)
        elif kind == "ResourceQuota":
            await self._wait(manifest, lambda status: "used" in status)

    async def _settle_owner(self, owner: Json) -> None:
        replicas = owner["spec"]["replicas"]
        ready = sum(_uid(pod) in self._ready for pod in self._pods_of(owner))
        status = await self._wait(
            owner,
            lambda status: (
                "observedGeneration" in status
                and status.get("replicas", 0) == replicas
                and status.get("readyReplicas", 0) >= ready
            ),
        )
        if owner["kind"] == "StatefulSet":
            labels = {"controller-revision-hash": status["updateRevision"]}
            for pod in self._pods_of(owner):
                path = POD.path(pod["metadata"]["namespace"], pod["metadata"]["name"])
                await self._api.patch(path, {"metadata": {"labels": labels}})
            await self._wait(owner, lambda status: status.get("updatedReplicas") == replicas)
            strategy = {"spec": {"updateStrategy": owner["spec"]["updateStrategy"]}}
            patched = await self._api.patch(await self._discovery.path_of(owner), strategy)
            generation = patched["metadata"]["generation"]
            await self._wait(owner, lambda status: status["observedGeneration"] == generation)

    def _pods_of(self, owner: Json) -> list[Json]:
        owned = self._owned[_uid(owner)]
        return [
            pod for one in owned for pod in ([one] if one["kind"] == "Pod" else self._pods_of(one))
        ]

    async def _wait(self, manifest: Json, settled: Callable[[Json], bool]) -> Json:
        path = await self._discovery.path_of(manifest)

        async def status() -> Json | None:
            current: Json = (await self._api.get(path)).get("status", {})
            return current if settled(current) else None

        return await until(status, PATIENCE, f"{path} to settle")


def _uid(manifest: Json) -> str:
    return str(manifest["metadata"].get("uid", ""))


async def _for_each(objects: list[Json], act: Callable[[Json], Awaitable[None]]) -> None:
    waiting = iter(objects)

    async def work() -> None:
        for each in waiting:
            await act(each)

    with ungrouped(TimeoutError):
        async with asyncio.TaskGroup() as workers:
            for _ in range(min(PARALLEL, len(objects))):
                workers.create_task(work())
