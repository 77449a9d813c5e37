from pathlib import Path

import pytest
import yaml
from msgspec import inspect

from rescheduler.config.parse import parse_policy, policy_from_data
from rescheduler.config.policy import Policy
from rescheduler.config.values import ByteRate, Duration, Limit
from rescheduler.errors import UserError

DEFAULT = (Path(__file__).parents[2] / "config" / "default.yaml").read_text()


def config_map(data):
    return yaml.safe_dump({"apiVersion": "v1", "kind": "ConfigMap", "data": data})


def unnamed(document, section, prefix=""):
    for field in section.fields:
        key = field.encode_name
        if key not in document:
            yield prefix + key
        elif isinstance(field.type, inspect.StructType):
            yield from unnamed(document[key], field.type, f"{prefix}{key}.")


def test_the_default_file_names_every_key_with_its_default():
    assert parse_policy(DEFAULT, "default.yaml") == Policy()
    assert list(unnamed(yaml.safe_load(DEFAULT), inspect.type_info(Policy))) == []


@pytest.mark.parametrize("text", ["", "# nothing\n", "---\n{}\n---\n", "budgets:\nweights:\n"])
def test_what_is_left_out_has_its_default(text):
    assert parse_policy(text, "f") == Policy()


def test_one_key_of_a_section_leaves_the_others_alone():
    weights = parse_policy("weights: {networkPolicy: '1e-1'}", "f").weights
    assert (weights.network_policy, weights.cpu) == (0.1, 0.15)


def test_the_same_document_works_in_a_config_map():
    text = "mode: observe"
    assert parse_policy(config_map({"config.yaml": text, "notes": "x"}), "f").mode == "observe"
    assert policy_from_data({"my-config.yml": text}, "f").mode == "observe"
    with pytest.raises(UserError, match=r"has no config\.yaml"):
        policy_from_data({"mode": "observe", "interval": "5s"}, "f")


def test_text_is_kept_as_it_was_typed():
    text = "scope: {namespaces: [no, 2024, 010], podSelector: {matchLabels: {v: 1.10, on: true}}}"
    scope = parse_policy(text, "f").scope
    assert scope.namespaces == ("no", "2024", "010")
    assert scope.pod_selector.match_labels == {"v": "1.10", "on": "true"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("intervall: 5s", "intervall is not a key: did you mean interval?"),
        ("min_pod_age: 5s", "did you mean minPodAge?"),
        ("weights: {netwrkPolicy: 1}", "did you mean weights.networkPolicy?"),
        ("perHour: 5", "did you mean perHour, under budgets?"),
        ("traffic.weight: 1", "did you mean weight, under traffic?"),
        ("allow: {zzz: true}", "the keys here are localStorage, persistentVolumes, statefulSets"),
        ("mode: off", "mode: 'off' is not a choice: use one of approve, auto, observe"),
        ("mode:", "mode: it is empty: use one of"),
        ("interval: 60", "interval: '60' is not a duration: give a unit"),
        ("interval: -5s", "interval: '-5s' is not a duration"),
        ("interval: 0s", "interval must be at least 100ms"),
        ("surge: sometimes", "surge: give true or false"),
        ("movePrice: 0", "movePrice: give a number >= 0.01"),
        ("movePrice: 1,500", "movePrice: the comma in '1,500' may mark decimals or thousands"),
        ("traffic: {weight: 0,5}", "traffic.5 is not a key: between { and } a comma ends a value"),
        ("weights: {cpu: -1}", "weights.cpu: give a number >= 0"),
        ("weights: {cpu: .nan}", "weights.cpu: give a number"),
        ("weights: {cpu: .inf}", "weights.cpu: give a number"),
        ("weights: {cpu: true}", "weights.cpu: give a number"),
        ("weights: [1, 2]", "weights: give keys with values, not a list"),
        ("scope: {namespaces: shop}", "scope.namespaces: give a list"),
        ("scope: {podSelector: {matchLabels: {live: [a]}}}", "give text, not a list"),
        ("scope: {podSelector: {matchExpressions: [{key: a, operator: In}]}}", "need values"),
        ("budgets: {concurrent: 150%}", "budgets.concurrent: '150%' is not a limit"),
        ("budgets: {perNode: -1}", "budgets.perNode: '-1' is not a limit"),
        ("budgets: {perHour: 1.5}", "budgets.perHour: give a whole number"),
        ("budgets: {timeZone: Mars/Olympus}", "timeZone 'Mars/Olympus' is unknown"),
        ("budgets: {timeZone: Europe}", "timeZone 'Europe' is unknown"),
        ("budgets: {windows: [{schedule: nightly, duration: 1h}]}", "five cron fields"),
        ("budgets: {windows: [{schedule: '0 22 * * *'}]}", "budgets.windows[0]: set duration too"),
        ("budgets: {breaker: {misses: 11}}", "budgets.breaker: misses is above ofLast"),
        ("moves: {timeout: 1s}", "timeout must be longer than soak"),
        ("traffic: {weight: 50}", "traffic.weight: give a number <= 1"),
        ("traffic: {worthAMove: 5Mb/s}", "traffic.worthAMove: '5Mb/s' is not a byte rate"),
        ("traffic: {source: custom}", "set query too"),
        ("traffic: {costs: {zone: 0.5}}", "keep node <= zone <= region"),
        ("mode: auto\nmode: observe", "line 2: not valid YAML: the key mode is set twice"),
        ("weights:\n\tcpu: 1", "line 2: not valid YAML: there is a tab"),
        ("mode:\xa0auto\nsurge: true", "there is a no-break space"),
        ("mode: auto\n---\nmode: observe", "mode has different values in two YAML documents"),
        ("moves: {soak: 1s}\n---\nmoves: {soak: 2s}", "moves.soak has different values"),
        ('{"mode": "observe", "mode": "auto"}', "the key mode is set twice"),
        ("Our settings\nmode: auto", "line 2: not valid YAML"),
        ("mode=observe", "the config must be keys with values"),
        ("kind: Deployment", "give the config, or one ConfigMap"),
        (
            config_map({"config.yaml": "{}"}) + "---\nmode: auto",
            "give the config, or one ConfigMap",
        ),
        (config_map({"policy.yaml": "kind: DeschedulerPolicy"}), "is a descheduler policy"),
    ],
)
def test_an_error_names_the_file_the_key_and_the_remedy(text, message):
    with pytest.raises(UserError, match=r"^mine\.yaml") as raised:
        parse_policy(text, "mine.yaml")
    assert message in str(raised.value)


def test_all_weights_cannot_be_zero():
    weights = dict.fromkeys(yaml.safe_load(DEFAULT)["weights"], 0)
    with pytest.raises(UserError, match="weights: all ten are 0"):
        parse_policy(yaml.safe_dump({"weights": weights}), "f")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [(0, 0), ("90s", 90), ("1h30m", 5400), ("1h 30m", 5400), ("1.5d", 129600), ("250ms", 0.25)],
)
def test_durations(text, seconds):
    assert Duration.parse(text) == seconds


@pytest.mark.parametrize(
    ("text", "rate"),
    [("5MB/s", 5e6), ("1,5 kB/s", 1500), ("2Mi", 2**21), (1000, 1000), (".5G", 5e8), ("5E6", 5e6)],
)
def test_byte_rates(text, rate):
    assert ByteRate.parse(text) == rate


@pytest.mark.parametrize(
    ("text", "pods", "count"), [(3, 1, 3), ("10%", 1, 1), ("10 %", 30, 3), ("1.1%", 3000, 33)]
)
def test_limits(text, pods, count):
    assert Limit.parse(text).of(pods) == count
