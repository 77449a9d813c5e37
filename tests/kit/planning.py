"""Plans from builders' objects, with no cluster."""

import json

import msgspec
import yaml

from rescheduler.cluster.records.telemetry import End, Flow, Traffic
from rescheduler.cluster.store.tables import Store
from rescheduler.config.parse import parse_policy
from rescheduler.planner.planning import plan
from rescheduler.planner.state.history import History
from rescheduler.sandbox.objects import flatten

NOW = 1_800_000_000.0
MB = 1e6


def policy(**keys):
    return parse_policy(yaml.safe_dump(keys), "the test's config")


def end(name):
    namespace, _, name = name.rpartition("/")
    return End(namespace or "default", name)


def traffic(*flows, state="fresh"):
    """Each flow is (client, server, bytes per second)."""
    return Traffic(state, tuple(Flow(end(a), end(b), rate) for a, b, rate in flows))


def snapshot(*objects, flows=(), **measured):
    store = Store()
    store.load((o["apiVersion"], o["kind"], json.dumps(o).encode()) for o in flatten(*objects))
    return store.snapshot(**({"traffic": traffic(*flows)} if flows else {}) | measured)


def planned(*objects, config=None, until_stable=True, max_moves=None, now=NOW, **measured):
    taken = snapshot(*objects, **measured)
    history = History(taken.moves.values())
    rules = config if isinstance(config, msgspec.Struct) else policy(**(config or {}))
    return plan(taken, rules, history, now, until_stable=until_stable, max_moves=max_moves)


def routes(result):
    """(workload name, from, to) of each move."""
    return [(m.workload.partition("/")[2], m.origin, m.target) for m in result.moves]


def refusal(result, name):
    """The first refusal of a pod whose name starts so."""
    return next(r for r in result.refused if r.pod.partition("/")[2].startswith(name))


def triggered(result):
    return [
        (*route, move.trigger) for route, move in zip(routes(result), result.moves, strict=True)
    ]
