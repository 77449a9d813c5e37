"""The agent, Prometheus, the service and real evictions, with nothing played."""

import pytest

from tests.lab import experiments


@pytest.mark.parametrize("name", experiments.OFFERS)
async def test_every_client_ends_beside_its_heaviest_server(lab, name):
    outcome = await experiments.run(lab, name, experiments.OFFERS[name])
    print(f"\n{name}: {outcome.before:.0f} -> {outcome.after:.0f} Mbit/s")
    assert outcome.beside_before < outcome.beside_after == experiments.PAIRS, outcome.log
    assert outcome.after > outcome.before
    # Each misplaced client moved once, and nothing else did.
    assert len(outcome.moves) == experiments.PAIRS - outcome.beside_before, outcome.log
    for move in outcome.moves:
        assert move.phase == "Succeeded"
        assert move.spec.workload.startswith("Deployment/client-")
        assert move.status.traffic.measured_gain is not None
    assert sum(move.status.traffic.measured_gain for move in outcome.moves) > 0
