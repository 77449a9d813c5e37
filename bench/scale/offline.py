"""What is measured with no API server: `plan --snapshot`, and the replay of recorded events."""

import time

from bench.measured import measured
from rescheduler.cluster import kinds
from rescheduler.cluster.store.successions import Successions
from rescheduler.cluster.store.tables import Store
from rescheduler.config.policy import Policy
from rescheduler.files.dumps import read_dump
from rescheduler.kube.watch import Watch
from rescheduler.moves.pod_index import PodIndex
from rescheduler.runtime.clock import Clock
from rescheduler.service.cycle_timer import CycleTimer
from rescheduler.webhook.hints import Hints
from rescheduler.webhook.placement_cache import PlacementCache
from tests.kit.command import PROGRAM

_IN_A_CHUNK = 10


def plan(dump, traffic):
    """Seconds and peak MiB."""
    command = [*PROGRAM, "plan", "-o", "json"]
    cost = measured([*command, "--snapshot", dump, "--traffic", traffic])
    return cost.seconds, cost.peak_mebibytes


def events_a_second(dump, stream):
    """Into a store that holds the whole cluster and has the service's listeners."""
    store = Store()
    (
        PodIndex(store, Clock()),
        Hints(store, PlacementCache(store), Successions(store, float), Policy, bool),
    )
    store.listeners.append(CycleTimer().note)
    store.load(read_dump(dump))
    store.snapshot()
    watch, lines = Watch(None, kinds.POD, store.tables[kinds.POD]), stream.splitlines()
    chunks = [b"\n".join(lines[i : i + _IN_A_CHUNK]) for i in range(0, len(lines), _IN_A_CHUNK)]
    version, began = store.version, time.process_time()
    for chunk in chunks:
        watch.deliver(chunk)
    spent = time.process_time() - began
    assert store.version - version > len(lines) / 2
    return len(lines) / spent
