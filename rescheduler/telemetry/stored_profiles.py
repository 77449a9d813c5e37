"""The profiles that the service has learned, kept in a ConfigMap so that they outlive it."""

import asyncio

from rescheduler.cluster import kinds
from rescheduler.errors import UserError
from rescheduler.kube.client import Api
from rescheduler.kube.installed import PROFILES
from rescheduler.kube.state_object import StateObject
from rescheduler.telemetry.slices import Slices, packed, unpacked

# Every later release reads this key.
KEY = "profiles.v1"


class StoredProfiles:
    """The slices in the ConfigMap of an installation."""

    def __init__(self, api: Api, namespace: str, kept_in: type[StateObject] = StateObject) -> None:
        self._state = kept_in(api, kinds.CONFIG_MAP, namespace, PROFILES)

    async def read(self) -> Slices:
        """Returns the stored slices, or raises a UserError."""
        text = (await self._state.read()).get(KEY)
        try:
            return await asyncio.to_thread(unpacked, text) if text else {}
        except ValueError as error:
            raise UserError(
                f"the key {KEY} of the ConfigMap {PROFILES} is unreadable ({error}), "
                "so profiles are learned anew"
            ) from None

    async def write(self, slices: Slices) -> int:
        """Stores slices, and returns how many of the lightest workloads did not fit."""
        text, left_out = await asyncio.to_thread(packed, slices)
        await self._state.write(await self._state.read() | {KEY: text})
        return left_out
