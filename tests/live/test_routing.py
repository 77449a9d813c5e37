"""The advised patch on the real API server, and the hints of the real EndpointSlice controller."""

import shlex

from msgspec.structs import replace

from rescheduler.cluster.records.endpoint_slices import hints_by_service
from rescheduler.kube.informers import read_once
from rescheduler.planner import History, plan
from rescheduler.sandbox import until
from tests.kit.planning import NOW, policy, traffic
from tests.kit.routing import AUTO, FLOWS, NODES, annotated, api, web


async def test_the_server_accepts_the_patch_and_then_hints_every_endpoint(box):
    async def planned(hints):
        async def hinted():
            taken = await read_once(box.api)
            found = hints_by_service(taken.endpoint_slices.values())
            return found.get(("default", "api")) == hints and taken

        taken = replace(await until(hinted, 60, f"{hints} hints"), traffic=traffic(*FLOWS))
        return plan(taken, policy(), History(()), NOW)

    # With endpoints in only two of the three zones, `topology-mode` withholds its hints.
    await box.add(NODES[::2], web("ab"), api("ab"), annotated(AUTO))
    [row] = (await planned("plain")).routing
    if (await read_once(box.api)).version < (1, 31):
        assert row.patch is None
        return
    await box.kubectl(*shlex.split(row.command)[1:])
    after = await planned("zone")
    assert (after.before.cross_zone_bytes, after.routing) == (row.cross_zone_bytes_after, [])
