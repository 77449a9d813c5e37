"""The agent, Prometheus, the service and real evictions, with nothing played."""

import pytest

from tests.lab import experiments


@pytest.mark.parametrize("name", experiments.OFFERS)
async def test_every_client_ends_beside_its_heaviest_server(lab, name):
    outcome = await experiments.run(lab, name, experiments.OFFERS[name])
    print(f"\n{name}: {outcome.before:.0f} -> {outcome.after:.0f} Mbit/s")
    assert outcome.beside_before < outcome.beside_after == experiments.PAIRS, outcome.log
    assert outcome.after > outcome.before
    homes = {
        f"Deployment/client-{number}": experiments.server_node(lab.nodes, number)
        for number in range(experiments.PAIRS)
    }
    assert {move.spec.workload for move in outcome.moves} <= set(homes), outcome.log
    detours = [m.spec.workload for m in outcome.moves if m.spec.target != homes[m.spec.workload]]
    # Each misplaced client arrived once, so none left its heaviest server.
    arrivals = len(outcome.moves) - len(detours)
    assert arrivals == experiments.PAIRS - outcome.beside_before, outcome.log
    # A full link can hold the heaviest stream below a lesser one, whose server is then tried first.
    has_lesser_servers = len(experiments.OFFERS[name]) > 1
    assert len(detours) == (len(set(detours)) if has_lesser_servers else 0), outcome.log
    for move in outcome.moves:
        assert move.phase == "Succeeded"
        assert move.status.traffic.measured_gain is not None
    assert sum(move.status.traffic.measured_gain for move in outcome.moves) > 0
