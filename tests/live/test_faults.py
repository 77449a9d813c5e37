"""A short version of bench/faults.py, and proof that its witness can see harm."""

import pytest

from rescheduler.cluster import kinds
from rescheduler.sandbox.objects import deployment, node
from tests.kit.faults.run import BUDGETS, fault_run
from tests.kit.faults.witness import Witness
from tests.kit.service import eventually

pytestmark = pytest.mark.slow


async def test_no_fault_harms_a_workload_or_leaves_anything_behind(installed):
    ours = ("RollingBack", "prometheus", "registration", "target_deleted", "expiry")
    others = ("assisted_drain", "uncordon", "rollout", "throttling")
    faults = [("evict", "Gated"), *(("surge", each) for each in (*others, *ours))]
    async with fault_run(installed) as run:
        await run.lap(faults, crowded=1)
    assert run.violations == []
    assert run.made >= 6


async def test_the_witness_sees_a_gap_and_a_pod_left_pending(box):
    await box.add(node("a"), web := deployment("web", ["a"]))
    async with Witness(box.api, {"web": (1, 1)}, BUDGETS) as witness:
        assert witness.leftovers() == []
        with box.paused("kube-scheduler"):
            await box.api.delete(kinds.POD.path("default", web[-1]["metadata"]["name"]))
            await eventually(lambda: any("is pending" in each for each in witness.leftovers()))
    assert witness.violations == {
        "web fell to 0 serving, below its 1",
        "web lost its last pod on a live node",
    }
