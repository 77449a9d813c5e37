"""The rest of a long plan, kept in a ConfigMap so that the next leader carries on with it."""

import logging

import msgspec

from rescheduler.kube.installed import PLAN
from rescheduler.kube.state_object import Shelf
from rescheduler.planner.state.history import Agenda

log = logging.getLogger(__name__)

_KEY = "agenda.v1.json"


class StoredAgenda:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._agenda: Agenda | None = None

    async def read(self) -> Agenda:
        if self._agenda is None:
            text = (await self._shelf.read()).get(_KEY, "[]")
            try:
                self._agenda = msgspec.json.decode(text, type=Agenda)
            except msgspec.DecodeError as error:
                log.warning("Planning afresh: the ConfigMap %s is unreadable: %s", PLAN, error)
                self._agenda = ()
        return self._agenda

    async def write(self, agenda: Agenda) -> None:
        if agenda != self._agenda:
            self._agenda = agenda
            await self._shelf.read()
            await self._shelf.write({_KEY: msgspec.json.encode(agenda).decode()})
