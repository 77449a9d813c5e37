"""Discovers the kinds that an API server serves, so that any object can be created or deleted."""

import asyncio

from rescheduler.cluster.decoding.wire import Json
from rescheduler.cluster.kinds import Kind
from rescheduler.errors import UserError
from rescheduler.kube.client import Api
from rescheduler.sandbox.objects import has_condition
from rescheduler.sandbox.polling import until

CRD = Kind(
    "CustomResourceDefinition", "apiextensions.k8s.io/v1", "customresourcedefinitions", False
)


class Discovery:
    """A cached client of the API server's discovery endpoints."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._known: dict[tuple[str, str], Kind] = {}

    async def kind_of(self, manifest: Json) -> Kind:
        """Returns a manifest's kind, or raises `UserError` if it is not served."""
        version, name = key = manifest["apiVersion"], manifest["kind"]
        if key not in self._known:
            await self._read(version)
        if key not in self._known:
            raise UserError(
                f"The sandbox serves no {name} in {version}. Check the spelling, or add its CRD."
            )
        return self._known[key]

    async def path_of(self, manifest: Json) -> str:
        """Returns the API path of the object that a manifest describes."""
        metadata = manifest["metadata"]
        kind = await self.kind_of(manifest)
        return kind.path(metadata.get("namespace", "default"), metadata["name"])

    async def stored_kinds(self) -> list[Kind]:
        """Lists every kind that can be deleted, in its preferred version."""
        groups = (await self._api.get("/apis"))["groups"]
        versions = ["v1", *(group["preferredVersion"]["groupVersion"] for group in groups)]
        return [
            kind for kinds in await asyncio.gather(*map(self._read, versions)) for kind in kinds
        ]

    async def await_crds(self) -> None:
        """Waits until every CRD's kind is listed, which lags behind its condition Established."""

        async def usable(crd: Json) -> bool:
            spec = crd["spec"]
            for version in (each["name"] for each in spec["versions"] if each["served"]):
                listed = await self._read(f"{spec['group']}/{version}")
                if not any(kind.name == spec["names"]["kind"] for kind in listed):
                    return False
            return has_condition(crd["status"], "Established")

        async def all_usable() -> bool:
            crds = (await self._api.get(CRD.path()))["items"]
            return all(await asyncio.gather(*map(usable, crds)))

        await until(all_usable, 120, "the CRDs to be served")

    async def _read(self, version: str) -> list[Kind]:
        served = await self._api.find(f"/apis/{version}" if "/" in version else f"/api/{version}")
        kinds = [
            Kind(resource["kind"], version, resource["name"], resource["namespaced"])
            for resource in (served or {}).get("resources", ())
            if "delete" in resource["verbs"] and "/" not in resource["name"]
        ]
        self._known |= {(version, kind.name): kind for kind in kinds}
        return kinds
