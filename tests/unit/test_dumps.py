import json
import re
import tracemalloc
from pathlib import Path

import msgspec
import pytest
import yaml

from rescheduler.errors import UserError
from rescheduler.files.dumps import read_dump

POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "wéb", "labels": {"a": "} {"}}}
SET = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "spec": {"replicas": 2, "paused": False}}


def listed(*items, kind="List", version="v1"):
    return {"apiVersion": version, "items": list(items), "kind": kind, "metadata": {}}


def pretty(value):
    return json.dumps(value, indent=4, ensure_ascii=False) + "\n"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        path = tmp_path / "cluster.dump"
        path.write_bytes(text.encode(encoding))
        return [(api, kind, msgspec.json.decode(body)) for api, kind, body in read_dump(path)]

    return read


FORMS = {
    "json list": pretty(listed(POD, SET)),
    "json values": pretty(POD) + pretty(SET),
    "json values with no gap": json.dumps(listed(POD)) + json.dumps(listed()) + json.dumps(SET),
    "json files joined with their BOMs": pretty(POD) + "\ufeff" + pretty(SET),
    "json nested lists": pretty(listed(listed(POD), listed(listed(SET)))),
    "json array": pretty([POD, SET]),
    "json after a warning": "Warning: v1 Endpoints is deprecated\n" + pretty(listed(POD, SET)),
    "json after a title": "Production, 3 May\n\n" + pretty(listed(POD, SET)),
    "json after a command": "$ kubectl get all -o json\n// all\n" + pretty(listed(POD, SET)),
    "json whose first items are inside": pretty({"status": {"items": [1]}} | listed(POD, SET)),
    "yaml after a title": "Production, 3 May\n" + yaml.dump(listed(POD, SET)),
    "yaml after a log line": "W0503 10:00:00.1 7 gcp.go:120] old\n" + yaml.dump(listed(POD, SET)),
    "yaml list": yaml.dump(listed(POD, SET)),
    "yaml documents": "# saved\n---\n" + yaml.dump_all([POD, listed(), SET]) + "---\n",
    "yaml appended with no separator": yaml.dump(listed(POD)) + yaml.dump(listed(SET)),
    "yaml objects appended": yaml.dump(POD) + yaml.dump(SET),
    "yaml nested lists": yaml.dump(listed(listed(POD), SET)),
    "yaml array": yaml.dump([POD, SET]),
    "yaml in flow style": yaml.dump(listed(POD, SET), default_flow_style=True),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_objects(read, form, encoding):
    text = FORMS[form] if encoding == "utf-8" else FORMS[form].replace("\n", "\r\n")
    assert read(text, encoding) == [("v1", "Pod", POD), ("apps/v1", "ReplicaSet", SET)]


@pytest.mark.parametrize("write", [pretty, yaml.dump])
def test_a_typed_list_gives_its_items_their_kind(read, write):
    dump = listed({"spec": {}}, kind="DeploymentList", version="apps/v1")
    assert read(write(dump)) == [("apps/v1", "Deployment", {"spec": {}})]


@pytest.mark.parametrize("write", [pretty, yaml.dump])
@pytest.mark.parametrize("items", [[], None])
def test_a_list_of_nothing_is_no_error(read, write, items):
    assert read(write(listed() | {"items": items})) == []


def test_yaml_text_stays_text(read):
    words = ["2024-05-01T10:00:00Z", "2024-05-01", "=", "<<", "0x_", "1:30", "no", "on", "0755"]
    words += ["5e12345678", "1_000", "1.2.3", "500m", ".inf"]
    lines = "".join(f"  {word}: {word}\n" for word in words)
    [(_, _, body)] = read(f"apiVersion: v1\nkind: ConfigMap\ndata:\n{lines}")
    assert body["data"] == {word: word for word in words}


def test_yaml_values_keep_their_types(read):
    [(_, _, body)] = read(
        "apiVersion: v1\nkind: Pod\n"
        "spec: [1, -2, 0.5, 1e+06, true, null, '1', \"true\", '', !!str 3, {80: x}]\n"
        "base: &base {a: 1, b: 1}\nmerged: {b: 2, <<: *base}\nblock: |-\n  7\n"
    )
    assert body["spec"] == [1, -2, 0.5, 1e6, True, None, "1", "true", "", "3", {"80": "x"}]
    assert (body["merged"], body["block"]) == ({"a": 1, "b": 2}, "7")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("\n# nothing\n---\n", "empty"),
        ("No resources found\n", "empty"),
        ("NAMESPACE   NAME   READY\nshop        web    1/1\n", "kubectl's table"),
        ("pod/web\npod/db\n", "line 1 is text"),
        ('{\n"kind": "List",\n"items": [', "line 3 ends it, cut short"),
        (json.dumps(POD) + '\n{\n"kind": Pod}', "line 3 is not valid JSON"),
        (json.dumps(POD) + "\n7", "line 2 begins no Kubernetes object"),
        (pretty(listed(POD, {"spec": {}})), "item 2 of document 1 has no kind"),
        (pretty(listed(POD, 7)), "item 2 of document 1 is not a Kubernetes object"),
        ('{"apiVersion": "v1", "kind": "Status", "code": 403}', "Status"),
        (yaml.dump(listed(POD, SET)).split("  spec:")[0], "cut short"),
        ("kind: Pod\nspec:\n\tnodeName: a\n", "line 3 is not valid YAML"),
        ("kind: Pod\nspec: \x1b[0m\n", "line 2 is not valid YAML"),
        ("kind: Pod\nspec: *other\n", "line 2 uses the unknown alias"),
        ("kind: Pod\nspec: {{ .Values.spec }}\n", "line 2 has a key"),
        ("kind: Pod\n", "no apiVersion"),
        ("apiVersion: v1\nkind: Node.\n", "document 1 has the kind 'Node.'"),
        ("mode: auto\n", "document 1 has no kind"),
        pytest.param('{"a": ' + "[" * 5000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_dump_names_the_file_the_place_and_the_remedy(read, text, cause):
    with pytest.raises(UserError, match=f"cluster.dump: .*{cause}.*kubectl get"):
        read(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        # The offset is one past the start of the second value, in bytes.
        ('{"é": 1} \n{}', "JSON is malformed: trailing characters (byte 12)"),
        ("{},{}", "JSON is malformed: trailing characters (byte 3)"),
        ("{}]", "JSON is malformed: trailing characters (byte 3)"),
        ('{"kind": Pod}', "JSON is malformed: invalid character (byte 9)"),
        # With no offset, the reader takes the file to be cut short.
        ('{"items": [', "Input data was truncated"),
    ],
)
def test_msgspec_words_its_errors_as_the_json_reader_expects(text, message):
    with pytest.raises(msgspec.DecodeError) as raised:
        msgspec.json.decode(text.encode(), type=msgspec.Raw)
    assert str(raised.value) == message


@pytest.mark.parametrize(("as_yaml", "count", "share"), [(False, 10_000, 0.5), (True, 800, 2)])
def test_a_big_list_is_never_held_decoded(tmp_path, as_yaml, count, share):
    """Decoded whole, either would take over five times the size of its file."""
    pod = json.dumps(POD | {"spec": {f"key-{n}": f"value-{n}" for n in range(70)}})
    path = tmp_path / "big"
    if as_yaml:
        path.write_text("apiVersion: v1\nitems:\n" + f"- {pod}\n" * count + "kind: List\n")
    else:
        path.write_text(f'{{"items": [{",".join([pod] * count)}], "kind": "List"}}')
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_dump(path)) == count
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < share * path.stat().st_size + 2**20


def test_little_of_a_big_file_is_in_memory_at_a_time(tmp_path):
    pod, path = json.dumps(POD | {"status": {"message": "x" * 100_000}}), tmp_path / "big"
    path.write_text(f'{{"items": [{",".join([pod] * 1000)}], "kind": "List"}}')

    def mapped():
        return int(re.search(r"RssFile:\s+(\d+)", Path("/proc/self/status").read_text())[1]) << 10

    before = mapped()
    assert max(mapped() for _ in read_dump(path)) - before < path.stat().st_size / 2
