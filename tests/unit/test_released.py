"""What release 0.1 promised still holds. Later releases add files here, and edit none."""

from operator import attrgetter
from pathlib import Path

import pytest
import typer
import yaml
from msgspec import inspect

from rescheduler.cli import app
from rescheduler.config.parse import parse_policy
from rescheduler.config.policy import Policy
from rescheduler.planner import Explanation
from rescheduler.planner.output.result import Plan
from rescheduler.service.metrics import Metrics
from tests.kit.monitoring import described

DATA = Path(__file__).parents[1] / "data"
PROMISED = yaml.safe_load((DATA / "interface-0.1.yaml").read_text())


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


@pytest.mark.parametrize("name", PROMISED["commands"])
def test_each_command_has_its_flags(name):
    options = typer.main.get_command(app).commands[name].params
    assert set(PROMISED["commands"][name]) <= {flag for each in options for flag in each.opts}


@pytest.mark.parametrize(("name", "printed"), [("plan", Plan), ("explain", Explanation)])
def test_the_json_has_its_keys(name, printed):
    assert set(PROMISED["json"][name]) <= set(json_keys(inspect.type_info(printed)))


def test_each_metric_has_its_name_and_labels():
    metrics = Metrics()
    exported = described(metrics.registry) | described(metrics.of_leader)
    assert set(PROMISED["metrics"]) <= {name for name, _ in exported}


def attributes(written, section, prefix=""):
    """The path in a Policy of each key that is written."""
    fields = {field.encode_name: field for field in section.fields}
    for key, value in written.items():
        name, inner = prefix + fields[key].name, fields[key].type
        nested = isinstance(inner, inspect.StructType)
        yield from attributes(value, inner, f"{name}.") if nested else [name]


def test_every_key_of_a_stored_config_is_read():
    text = (DATA / "config-0.1.yaml").read_text()
    policy = parse_policy(text, "0.1")
    paths = attributes(yaml.safe_load(text), inspect.type_info(Policy))
    assert [path for path in paths if attrgetter(path)(policy) == attrgetter(path)(Policy())] == []
