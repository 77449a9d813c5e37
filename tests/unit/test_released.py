"""What each release promised and stored still holds. A release adds files, and edits none."""

import json
from operator import attrgetter
from pathlib import Path

import msgspec
import pytest
import typer
import yaml
from msgspec import inspect

from rescheduler.cli import app
from rescheduler.cli.inputs import Sources, gather
from rescheduler.cluster import well_known
from rescheduler.cluster.records import pool_history
from rescheduler.cluster.records.telemetry import Prices
from rescheduler.config.parse import parse_policy
from rescheduler.config.policy import Policy
from rescheduler.ledger.records import Tally, decoded
from rescheduler.planner import Explanation, MultiStepPlan
from rescheduler.planner.output.result import Plan
from rescheduler.service.metrics import Metrics
from rescheduler.telemetry import stored_profiles
from rescheduler.telemetry.slices import profiles_of, unpacked
from tests.kit.monitoring import described

DATA = Path(__file__).parents[1] / "data"
RELEASES = ("0.1", "0.2", "0.3")


@pytest.fixture(params=RELEASES)
def promised(request):
    return yaml.safe_load((DATA / f"interface-{request.param}.yaml").read_text())


def json_keys(shape, prefix=""):
    if isinstance(shape, inspect.StructType):
        for field in shape.fields:
            yield prefix + field.encode_name
            yield from json_keys(field.type, f"{prefix}{field.encode_name}.")
    elif isinstance(shape, inspect.CollectionType):
        yield from json_keys(shape.item_type, prefix)
    elif isinstance(shape, inspect.UnionType):
        for each in shape.types:
            yield from json_keys(each, prefix)


def test_each_command_has_its_flags(promised):
    for name, flags in promised["commands"].items():
        options = typer.main.get_command(app).commands[name].params
        assert set(flags) <= {flag for each in options for flag in each.opts}, name


def test_the_json_has_its_keys(promised):
    for name, keys in promised["json"].items():
        printed = {"plan": Plan, "explain": Explanation, "history.total": Tally}[name]
        assert set(keys) <= set(json_keys(inspect.type_info(printed))), name


def test_each_metric_has_its_name_and_labels(promised):
    metrics = Metrics()
    exported = described(metrics.registry) | described(metrics.of_leader)
    assert set(promised["metrics"]) <= {name for name, _ in exported}


def test_each_mark_keeps_its_name(promised):
    ours = {value for value in vars(well_known).values() if isinstance(value, str)}
    assert set(promised.get("marks", ["rescheduler.io/evict"])) <= ours


def attributes(written, section, prefix=""):
    """The path in a Policy of each key that is written."""
    fields = {field.encode_name: field for field in section.fields}
    for key, value in written.items():
        name, inner = prefix + fields[key].name, fields[key].type
        nested = isinstance(inner, inspect.StructType)
        yield from attributes(value, inner, f"{name}.") if nested else [name]


@pytest.mark.parametrize("release", RELEASES)
def test_every_key_of_a_stored_config_is_read(release):
    text = (DATA / f"config-{release}.yaml").read_text()
    policy = parse_policy(text, release)
    paths = attributes(yaml.safe_load(text), inspect.type_info(Policy))
    assert [path for path in paths if attrgetter(path)(policy) == attrgetter(path)(Policy())] == []


def state(release):
    return yaml.safe_load((DATA / f"state-{release}.yaml").read_text())


def test_the_stored_plan_is_read_whole():
    text = state("0.2")["agenda.v1.json"]
    plan = msgspec.json.decode(text, type=MultiStepPlan)
    assert json.loads(msgspec.json.encode(plan)) == json.loads(text)


def test_the_history_of_pools_is_read_whole():
    read = pool_history.decoded(state("0.3"))
    assert json.loads(msgspec.json.encode(read)) == json.loads(state("0.3")["pools.v1.json"])


def test_learned_profiles_are_read_whole():
    pods = profiles_of(unpacked(state("0.3")[stored_profiles.KEY])).pods
    assert {name: each.tolist() for name, each in pods.items()} == {
        "shop/web-xxxxxxxxxx-xxxxx": [-1, -1, -1, -1, 900, 300, -1, -1, 512],
        "shop/db-0": [-1, -1, -1, -1, 200, -1, -1, -1, 2048],
    }


@pytest.mark.parametrize("release", ["0.2", "0.3"])
def test_the_ledger_is_read_whole(release):
    data = state(release)
    read, stored = msgspec.to_builtins(decoded(data)), json.loads(data["ledger.v1.json"])
    # A tally has gained keys, which start at 0.
    for tally in (stored["total"], *stored["days"].values()):
        tally |= msgspec.to_builtins(Tally()) | tally
    assert read == stored


def test_a_snapshot_of_release_0_2_opens_with_its_prices_and_routing():
    sources = Sources(None, None, [DATA / "snapshot-v1-0.2.json"], None, None)
    taken, policy, warnings, _ = gather(sources, lambda _: None)
    assert (warnings, taken.version, policy.min_replicas) == ([], (1, 34), 2)
    assert taken.prices == Prices({"a": 0.2}, {("m7i.large", "spot", "zone-a"): 0.05})
    assert taken.traffic.cross_zone_share == 0.25
    assert [len(each) for each in (taken.endpoint_slices, taken.hpas, taken.vpas)] == [1, 1, 1]


def test_a_snapshot_of_release_0_3_opens_with_its_profiles_pools_and_mounts():
    sources = Sources(None, None, [DATA / "snapshot-v1-0.3.json"], None, None)
    taken, policy, warnings, _ = gather(sources, lambda _: None)
    assert (warnings, policy.keep_placement, len(taken.postgres_clusters)) == ([], False, 1)
    assert taken.pool_history == pool_history.decoded(state("0.3"))
    profiles = taken.profiles
    tables = profiles.pods, profiles.system, profiles.jobs, profiles.stalls
    assert [max(*each.values()) for each in tables] == [900, 300, 500, 3000]
    assert profiles.days == (7, 7, 7, 7, 7, 7, 7, 6)
    assert any(mount.scratch for pod in taken.pods.values() for mount in pod.spec.mounts)
