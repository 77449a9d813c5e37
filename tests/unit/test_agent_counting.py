"""From conntrack's messages to exported counters, with no kernel and no cluster."""

import struct
import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st

from rescheduler.agent.conntrack import Decoder
from rescheduler.agent.health import MIN_SAMPLE_BYTES, Health
from rescheduler.agent.meter import Meter, Reading
from rescheduler.agent.node import Kernel
from rescheduler.agent.pods import Name
from rescheduler.agent.series import IDLE_SECONDS, Series

A, B, SERVICE = bytes([10, 0, 0, 1]), bytes([10, 0, 0, 2]), bytes([10, 96, 0, 1])
WEB, API, DB = (Name("shop", name) for name in ("web", "api", "db"))


def attribute(kind, *parts):
    value = b"".join(parts)
    return struct.pack("=HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def direction(kind, source, destination, port):
    first = 1 if len(source) == 4 else 3
    addresses = attribute(0x8001, attribute(first, source), attribute(first + 1, destination))
    ports = attribute(0x8002, attribute(1, b"\6"), attribute(2, struct.pack(">H", port)))
    return attribute(0x8000 | kind, addresses, ports)


def counters(kind, size):
    packets = attribute(1, struct.pack(">Q", 1))
    return attribute(0x8000 | kind, packets, attribute(2, struct.pack(">Q", size)))


def test_a_flow_through_a_service_names_the_pod_that_answered():
    parts = direction(1, A, SERVICE, 1), direction(2, B, A, 2), attribute(12, bytes(4))
    flow = Decoder().flow(b"".join([bytes(4), *parts, counters(9, 2**40), counters(10, 7)]))
    assert flow[1:] == (A, B, 2**40 + 7)
    assert Decoder().flow(b"".join([bytes(4), *parts])) == (flow[0], A, B, None)


@given(st.lists(st.permutations(range(6)), min_size=2, max_size=5), st.sampled_from([1, 4]))
def test_messages_of_one_length_may_differ_in_layout(orders, repeat):
    source, destination = A * repeat, B * repeat
    parts = [
        direction(1, source, destination, 1),
        direction(2, destination, source, 2),
        attribute(12, b"flow"),
        attribute(8, b"mark"),
        counters(9, 5),
        counters(10, 7),
    ]
    decoder = Decoder()
    flows = {decoder.flow(bytes(4) + b"".join(parts[k] for k in order)) for order in orders}
    assert [flow[1:] for flow in flows] == [(source, destination, 12)]


def round_of(meter, listed=(), ended=()):
    meter.listed([(identity, A, B, total) for identity, total in listed])
    meter.ended([(identity, A, B, total) for identity, total in ended])
    return meter.read().carried.get((A, B), 0)


def test_bytes_from_before_the_start_are_not_reported():
    meter = Meter()
    assert round_of(meter, listed=[(1, 9000)], ended=[(2, 500)]) == 0
    assert round_of(meter, listed=[(1, 9010)]) == 10


def test_a_flow_that_is_listed_twice_or_skipped_or_ends_late_counts_once():
    meter = Meter()
    round_of(meter)
    assert round_of(meter, listed=[(1, 100), (2, 100), (1, 110)]) == 210
    assert round_of(meter) == 0
    assert round_of(meter, listed=[(1, 115)], ended=[(2, 101), (1, 116), (3, 40)]) == 47


def test_a_flow_that_ends_with_no_event_is_forgotten():
    meter = Meter()
    round_of(meter, listed=[(1, 100)])
    round_of(meter)
    round_of(meter)
    assert round_of(meter, listed=[(1, 130)]) == 130


def test_counters_that_were_zeroed_count_from_zero():
    meter = Meter()
    round_of(meter, listed=[(1, 9000)])
    assert round_of(meter, listed=[(1, 30)]) == 30


def shown(series, now):
    return {(source, destination): total for source, destination, total in series.scrape(now)}


def test_a_new_series_shows_zero_until_every_scraper_has_had_its_turn():
    series = Series(10, scrape_interval=30)
    series.add({(WEB, API): 500}, now=0)
    assert shown(series, 100) == shown(series, 129) == {(WEB, API): 0}
    series.add({(WEB, API): 1}, now=129)
    assert shown(series, 130) == {(WEB, API): 501}


def test_an_idle_series_expires_and_starts_again_at_zero():
    series = Series(10, scrape_interval=0)
    series.add({(WEB, API): 5, (API, DB): 5}, now=0)
    shown(series, 1)
    series.add({(API, DB): 1}, now=IDLE_SECONDS)
    assert shown(series, IDLE_SECONDS) == {(API, DB): 6}
    series.add({(WEB, API): 5}, now=IDLE_SECONDS + 1)
    assert shown(series, IDLE_SECONDS + 1)[WEB, API] == 0


def test_a_heavy_pair_displaces_a_light_one_and_the_rest_overflows():
    series = Series(2, scrape_interval=0)
    series.add({(WEB, API): 100, (WEB, DB): 10, (DB, DB): 1}, now=0)
    assert series.overflow == 1
    series.add({(API, DB): 5000, (DB, WEB): 50}, now=1)
    shown(series, 2)
    assert shown(series, 3) == {(WEB, API): 100, (API, DB): 5000}
    assert series.overflow == 1 + 10 + 50


def problems(on_link, tracked, uncounted=0, accounting=True, lost=0):
    health = Health()
    health.check(Kernel(True, True, {7: (10**9, 10**9)}), Reading({}, 0, {}), {A}, 0)
    links = {7: tuple(10**9 + each for each in on_link)}
    reading = Reading({(A, B): tracked, (B, SERVICE): 10**9}, 1, {(A, B): uncounted})
    health.check(Kernel(accounting, True, links), reading, {A}, lost)
    return health.problems


def test_each_cause_of_missing_bytes_is_told_apart():
    busy = MIN_SAMPLE_BYTES, MIN_SAMPLE_BYTES
    assert problems(busy, tracked=MIN_SAMPLE_BYTES) == set()
    assert problems(busy, tracked=1000) == {"bypassed"}
    assert problems(busy, tracked=0, accounting=False) == {"accounting_off"}
    assert problems(busy, tracked=0, uncounted=1) == {"uncounted_flows"}
    assert problems(busy, tracked=MIN_SAMPLE_BYTES, lost=3) == {"events_lost"}
    # A node that is itself a container pulls an image.
    assert problems((100 * MIN_SAMPLE_BYTES, 1000), tracked=0) == set()


def test_the_command_loads_neither_numba_nor_the_planner():
    script = "import sys, rescheduler.cli, rescheduler.agent.exporter; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numba", "numpy", "rescheduler.planner"} & set(loaded)
