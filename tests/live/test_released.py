"""The Tenants and Moves that release 0.1 stored fit today's CRDs, and are read whole."""

from pathlib import Path

import msgspec
import yaml

from rescheduler.cluster import kinds
from rescheduler.kube.informers import read_once

STORED = Path(__file__).parents[1] / "data" / "resources-0.1.yaml"


async def test_no_field_is_lost(installed):
    tenant, move = yaml.safe_load_all(STORED.read_text())
    await installed.add(tenant, move)
    path = kinds.MOVE.path("default", move["metadata"]["name"], "status")
    await installed.api.patch(path, {"status": move["status"]})

    taken = await read_once(installed.api)
    [read_tenant], [read_move] = taken.tenants.values(), taken.moves.values()
    for read, written in (
        (read_tenant.spec, tenant["spec"]),
        (read_move.spec, move["spec"]),
        (read_move.status, move["status"]),
    ):
        assert written.items() <= msgspec.json.decode(msgspec.json.encode(read)).items()
