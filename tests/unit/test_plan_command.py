"""`rescheduler plan --snapshot`."""

import json
from functools import partial

import pytest
import yaml

from rescheduler.cluster import well_known
from rescheduler.sandbox.objects import deployment, flatten, node
from tests.kit.cases import patched

NODES = [node("a"), node("b")]
APPS = flatten([deployment(f"app{i}", ["a"], cpu="400m") for i in range(8)])


@pytest.fixture
def plan(cli):
    return partial(cli, "plan")


@pytest.fixture
def dump(tmp_path):
    def write(*objects, name="dump.json"):
        listed = {"apiVersion": "v1", "kind": "List", "items": flatten(*objects)}
        (tmp_path / name).write_text((json.dumps if name.endswith("json") else yaml.dump)(listed))
        return name

    return write


def moves(result):
    assert result.status == 0, result.err
    return [(move["pod"], move["from"], move["to"]) for move in json.loads(result.out)["moves"]]


def test_the_next_cycle_the_whole_sequence_and_a_limit(plan, dump):
    flags = "--snapshot", dump(NODES, APPS), "-o", "json"
    counts = [
        len(moves(plan(*flags, *more))) for more in ([], ["--until-stable"], ["--max-moves", 3])
    ]
    assert counts == [2, 4, 3]
    assert not moves(plan(*flags, "--max-moves", 0))


def test_several_files_in_either_format_and_either_spelling(plan, dump):
    whole = moves(plan("--snapshot", dump(NODES, APPS), "-o", "json"))
    nodes, apps = dump(NODES, name="nodes.yaml"), dump(APPS, name="apps.json")
    assert moves(plan("--snapshot", nodes, apps, "-o", "json")) == whole
    assert moves(plan("-o", "json", "--snapshot", apps, "--snapshot", nodes)) == whole


def test_a_refusal_has_a_pod_and_a_reason(plan, dump):
    pinned = patched(APPS, "Pod", {"metadata": {"annotations": {well_known.EVICT: "false"}}})
    printed = json.loads(plan("--snapshot", dump(NODES, pinned), "-o", "json").out)
    assert (printed["moves"], len(printed["refused"])) == ([], 8)
    assert printed["refused"][0]["pod"].startswith("default/app0-")
    assert well_known.EVICT in printed["refused"][0]["reason"]


def test_traffic_and_config_files(plan, dump, tmp_path):
    (tmp_path / "t.csv").write_text(
        "source,destination,bytes_per_second\ndefault/x,default/y,5e7\ndefault/x,default/gone,1\n"
    )
    (tmp_path / "deaf.yaml").write_text("traffic: {weight: 0}")
    flags = "--snapshot", dump(NODES, deployment("x", "a"), deployment("y", "b")), "-o", "json"
    result = plan(*flags, "--traffic", "t.csv")
    assert len(moves(result)) == 1
    assert "1 of 2 traffic rows" in result.err
    assert not moves(plan(*flags, "--traffic", "t.csv", "--config", "deaf.yaml"))


def test_an_absent_kind_that_could_hide_a_constraint_is_a_warning(plan, dump):
    pods = [each for each in APPS if each["kind"] == "Pod"]
    result = plan("--snapshot", dump(NODES, pods), "-o", "json")
    assert not moves(result)
    assert "no poddisruptionbudgets" in result.err
    assert "no replicasets" in result.err


def test_the_table_keeps_markup_and_escapes_as_text(plan, dump):
    odd = deployment("odd", "a", annotations={well_known.EVICT: "[bold]no\x1b[2J"})
    out = plan("--snapshot", dump(NODES, APPS, odd)).out
    assert "2 moves in the next cycle" in out
    assert "[bold]no\\x1b[2J" in out


BAD_CPU = {"spec": {"containers": [{"name": "c", "resources": {"requests": {"cpu": "lots"}}}]}}


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        (APPS, "has no nodes"),
        ([NODES, patched(APPS, "Pod", BAD_CPU)], "'lots' is not a quantity"),
        ([NODES, patched(APPS, "Pod", {"spec": 7})], "Pod default/app0-"),
        ([NODES, patched(APPS, "Pod", {"metadata": {"creationTimestamp": "noon"}})], "noon"),
    ],
)
def test_a_bad_dump_is_one_message(plan, dump, objects, words):
    result = plan("--snapshot", dump(objects))
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert words in result.err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--snapshot", "none.json"], "none.json"),
        (["--snapshot", "dump.json", "--config", "bad.yaml"], "did you mean interval?"),
        (["--snapshot", "dump.json", "--kubeconfig", "x"], "not both"),
        (["--kubeconfig", "none.conf"], "none.conf"),
        (["dump.json"], "put --snapshot before"),
    ],
)
def test_bad_flags_name_the_cause(plan, dump, tmp_path, flags, words):
    dump(NODES, APPS)
    (tmp_path / "bad.yaml").write_text("intervall: 5s")
    result = plan(*flags)
    assert result.status != 0
    assert words in result.err


def test_a_constraint_that_stays_broken_is_in_the_table_and_the_json(plan, dump):
    nodes = [node(name, taints=[{"key": "reserved", "effect": "NoSchedule"}]) for name in "ab"]
    path = dump(nodes, deployment("web", "a"))
    reason = "it runs under the taint reserved:NoSchedule, but no node would mend that"
    assert reason in " ".join(plan("--snapshot", path).out.split())
    assert json.loads(plan("--snapshot", path, "-o", "json").out)["broken"] == [
        {
            "workload": "default/Deployment/web",
            "hard": True,
            "pods": 1,
            "code": "unmendable",
            "reason": reason,
        }
    ]
