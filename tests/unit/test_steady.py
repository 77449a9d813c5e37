"""Noise is held still, and real change is not."""

import json
import random

from rescheduler.cluster.records.telemetry import Use
from rescheduler.kube.informers import InformerCache
from rescheduler.planner.state.smoothing import Smoother
from rescheduler.sandbox.objects import deployment, node
from rescheduler.service.measurements import Measurements
from rescheduler.telemetry import usage
from tests.kit.planning import MB, planned, policy, traffic


def held(readings):
    steady = Smoother()
    return [steady.usage({("a", "b"): Use(value, 0)})["a", "b"].millicores for value in readings]


def test_noise_changes_the_held_value_at_most_twice():
    for seed in range(20):
        rng = random.Random(seed)
        assert len(set(held(rng.uniform(80, 120) for _ in range(300)))) <= 3


def test_a_jump_is_followed_at_once_and_a_step_in_time():
    assert held([100, 100, 300, 50]) == [100, 100, 300, 50]
    assert held([100] * 20 + [140] * 20)[-1] > 120


def test_a_plan_decides_by_the_held_rate_and_reports_the_measured_one():
    steady = Smoother()
    steady.traffic(traffic(("client", "server", 4 * MB)))
    raw = traffic(("client", "server", 5.5 * MB))
    objects = (
        node("a", cpu=64),
        node("b", cpu=64),
        deployment("client", "a"),
        deployment("server", "b"),
    )
    # The flow must pay for the move of an only replica.
    config = {"traffic": {"worthAMove": "3MB/s"}}
    assert planned(objects, traffic=raw, config=config).moves
    plan = planned(objects, traffic=steady.traffic(raw), config=config)
    assert (plan.moves, plan.before.bytes) == ([], 5.5 * MB)


async def test_readings_from_before_the_window_are_forgotten_and_later_ones_kept(monkeypatch):
    async def pages(*_):
        used = {"usage": {"cpu": "1", "memory": "1Mi"}}
        yield [json.dumps({"metadata": {"namespace": "a", "name": "b"}, "containers": [used]})]

    monkeypatch.setattr(usage, "list_pages", pages)
    clock = [0.0]
    source = usage.UsageSource(clock=lambda: clock[0])

    async def known_at(moment):
        clock[0] = moment
        source.forget_old_readings()
        return bool((await source.read(policy().prometheus, 1800, object()))[0])

    assert [await known_at(180 * step) for step in range(5)] == [False] * 3 + [True] * 2
    assert not await known_at(7200)


async def test_a_new_leader_takes_its_first_reading_as_it_is(tmp_path):
    table = tmp_path / "traffic.csv"
    measurements = Measurements(None, InformerCache(None), table)

    async def steady_rate(rate):
        table.write_text(f"source,destination,bytes_per_second\nshop/web,shop/api,{rate}\n")
        await measurements.refresh(policy())
        return measurements.snapshot().traffic.steady

    assert [await steady_rate(rate) for rate in (1000, 1300.5)] == [(1000,), (1000,)]
    measurements.reset()
    assert await steady_rate(1300.5) == (1300.5,)
