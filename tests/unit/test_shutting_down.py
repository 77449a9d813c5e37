"""What a leader that stops waits for."""

from types import SimpleNamespace

from rescheduler.moves.dispatcher import Dispatcher
from tests.kit.interleavings import calm, play


async def test_a_leader_that_stops_before_its_dispatcher_has_run_waits_for_a_surge_to_roll_back():
    world, awaited = calm("surge"), []
    play(world, lambda world: world.move.phase == "Landing")

    async def catch_up(undone, timeout):
        awaited.append(undone)

    deps = SimpleNamespace(informers=SimpleNamespace(catch_up=catch_up))
    await Dispatcher(deps, None).shut_down()
    (undone,) = awaited
    assert not undone(SimpleNamespace(moves={world.move.key: world.move}))
    assert undone(SimpleNamespace(moves={}))
