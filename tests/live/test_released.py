"""The Tenants and Moves that each release stored fit today's CRDs, and are read whole."""

from pathlib import Path

import msgspec
import pytest
import yaml

from rescheduler.cluster import kinds
from rescheduler.kube.informers import read_once

DATA = Path(__file__).parents[1] / "data"


@pytest.mark.parametrize("release", ["0.1", "0.2", "0.3"])
async def test_no_field_is_lost(installed, release):
    *tenants, move = yaml.safe_load_all((DATA / f"resources-{release}.yaml").read_text())
    await installed.add(tenants, move)
    path = kinds.MOVE.path("default", move["metadata"]["name"], "status")
    await installed.api.patch(path, {"status": move["status"]})

    taken = await read_once(installed.api)
    [read_move] = taken.moves.values()
    for read, written in (
        *((taken.tenants[each["metadata"]["name"]].spec, each["spec"]) for each in tenants),
        (read_move.spec, move["spec"]),
        (read_move.status, move["status"]),
    ):
        assert written.items() <= msgspec.json.decode(msgspec.json.encode(read)).items()
