"""The phases of a Move, with no cluster: in any order of events, and in a few chosen ones."""

from collections import Counter

import pytest
from msgspec.structs import replace

from rescheduler.moves import methods
from rescheduler.moves.actions import Finish, Request, Verb
from tests.kit.interleavings import TIMEOUT, Harm, World, calm, play

RUNS, PARTS = 100_000, 4


@pytest.mark.parametrize("part", range(PARTS))
def test_no_order_of_events_takes_the_last_serving_pod_or_leaves_one_held_or_never_ends(part):
    ends = Counter()
    for seed in range(part, RUNS, PARTS):
        world = World(seed)
        try:
            world.run()
        except Harm as harm:
            pytest.fail(f"Seed {seed}, after {[each.__name__ for each in world.troubles]}: {harm}")
        ends[world.move.phase] += 1
    assert min(ends[each] for each in ("Succeeded", "Missed", "Failed", "Cancelled")) > 500


def evicts_blindly(seen, memory, now):
    if seen.move.phase == "Evicting" and seen.original and seen.original.alive:
        return Request(Verb.EVICT, seen.original)
    return methods.next_action(seen, memory, now)


def keeps_any_original(seen, memory, now):
    revived = seen.nodes | {"a": seen.nodes["c"]}
    rolling_back = seen.move.phase == "RollingBack"
    return methods.next_action(seen._replace(nodes=revived) if rolling_back else seen, memory, now)


def never_rolls_back(seen, memory, now):
    if seen.move.phase == "RollingBack":
        return Finish("Cancelled", "", {})
    return methods.next_action(seen, memory, now)


def has_no_deadline(seen, memory, now):
    return methods.next_action(seen._replace(timeout=1e12), replace(memory, checked_at=0.0), 0.0)


@pytest.mark.parametrize(
    ("flawed", "harm"),
    [
        (evicts_blindly, "an eviction removes the last"),
        (keeps_any_original, "a rollback removes the last"),
        (never_rolls_back, "detached"),
        (has_no_deadline, "does not end"),
    ],
)
def test_the_property_catches_flawed_phases(flawed, harm):
    with pytest.raises(Harm, match=harm):
        for seed in range(RUNS):
            try:
                World(seed, flawed).run()
            except Harm as found:
                if harm in str(found):
                    raise


def bound(world):
    return any(pod.node == "b" for pod in world.pods.values())


def ready(world):
    return world.memory.ready_since is not None


def staying(world):
    return {pod.uid for pod in world.pods.values() if pod.alive} - {"sibling0", "sibling1"}


@pytest.mark.parametrize("reached", [bound, ready])
@pytest.mark.parametrize("death", ["not Ready", "deleted"])
def test_a_surge_whose_origin_dies_is_finished(reached, death):
    world = calm()
    world.starts_nothing = reached is bound
    play(world, reached)
    dead = replace(world.nodes.pop("a"), ready=False, leaving="is not Ready")
    world.nodes |= {} if death == "deleted" else {"a": dead}
    world.reconcile()
    world.starts_nothing = False
    assert (play(world).phase, staying(world)) == ("Succeeded", {"new0"})


@pytest.mark.parametrize(("old_serves", "kept"), [(True, "old"), (False, "new0")])
def test_a_rollback_keeps_the_healthier_pod(old_serves, kept):
    world = calm()
    play(world, ready)
    world.edit("old", ready_since=1.0 if old_serves else None)
    world.pinned()
    assert (play(world).phase, staying(world)) == ("Cancelled", {kept})
    assert not world.pods[kept].expendable


@pytest.mark.parametrize(("probation", "kept"), [(30, "old"), (0, "new0")])
def test_on_an_untried_node_the_old_pod_stays_until_the_new_one_has_lasted(probation, kept):
    world = calm(probation=probation)
    play(world, ready)
    world.now += 8
    world.reconcile(), world.reconcile()
    world.edit("new0", ready_since=None, failing=True)
    move = play(world)
    assert (staying(world), move.status.blame) == ({kept}, "node" if probation else None)


@pytest.mark.parametrize(("scaled", "outcome"), [(True, "Cancelled"), (False, "Failed")])
def test_a_replacement_that_a_scale_down_deletes_is_no_miss(scaled, outcome):
    world = calm()
    play(world, ready)
    world.terminate("new0")
    world.sync(), world.reconcile()
    world.owner = replace(world.owner, generation=world.owner.generation + 2 * scaled)
    assert play(world).phase == outcome


@pytest.mark.parametrize(("stops", "outcome"), [(True, "Succeeded"), (False, "Cancelled")])
def test_the_time_that_the_old_pod_takes_to_stop_is_no_miss(stops, outcome):
    world = calm("evict")
    play(world, lambda world: world.pods["old"].terminating)
    world.edit("old", stops_by=world.now + 5 * TIMEOUT)
    world.stuck = world.creates_nothing = True
    until = world.now + 3 * TIMEOUT
    assert play(world, lambda world: stops and world.now > until).running == stops
    world.stuck = world.creates_nothing = False
    assert play(world).phase == outcome


@pytest.mark.parametrize(
    ("verb", "blame", "words"),
    [
        (Verb.TRY_EVICTION, "namespace", "the pod cannot be evicted: a policy"),
        (Verb.TRY_REPLACEMENT, "workload", "its replacement would be refused: a policy"),
    ],
)
def test_a_refused_dry_run_is_a_miss_that_names_its_cause_and_touches_nothing(verb, blame, words):
    world = calm("evict")
    world.refused = {verb}
    status = play(world).status
    assert (status.phase, status.blame, status.message) == ("Failed", blame, words)
    assert (status.disrupted, staying(world)) == (False, {"old"})


def queued(method):
    """A world whose scheduler is behind, with the replacement past our gate."""
    world = calm(method)
    world.schedule = lambda: None
    play(world, lambda world: "new0" in world.pods and not world.pods["new0"].gated)
    return world


@pytest.mark.parametrize(("nominated", "phase"), [("", "RollingBack"), ("b", "Landing")])
def test_a_surge_ends_before_an_autoscaler_buys_a_node_for_its_replacement(nominated, phase):
    world = queued("surge")
    world.edit("new0", unschedulable=True, nominated=nominated)
    world.sync(), world.reconcile()
    assert world.move.phase == phase


@pytest.mark.parametrize("method", ["surge", "evict"])
def test_a_replacement_may_wait_its_turn_in_the_schedulers_queue(method):
    world = queued(method)
    world.now += TIMEOUT - 15
    world.sync(), world.reconcile()
    del world.schedule
    assert play(world).phase == "Succeeded"


@pytest.mark.parametrize("method", ["surge", "evict"])
def test_a_scheduler_that_never_comes_is_named_once_the_time_has_run_out(method):
    status = play(queued(method)).status
    assert status.phase == "Missed"
    assert status.message.startswith("the scheduler did not get to its replacement in time")


def test_a_replacement_that_the_scheduler_has_refused_gets_only_20_seconds():
    world = queued("evict")
    began = world.now
    world.edit("new0", unschedulable=True)
    assert play(world).status.message == "its replacement could not be scheduled"
    assert 19 < world.now - began < 21
