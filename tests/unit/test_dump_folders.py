"""`--snapshot FOLDER`. tests/live/test_dump_folder.py has the real kubectl's."""

import gzip
import json
import os
import shutil
import tarfile

import pytest
import yaml

from rescheduler.sandbox.objects import flatten
from tests.kit import cases as c
from tests.kit.checker import key
from tests.kit.files import write_dump


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "dump" / "default").mkdir(parents=True)
    write_dump(tmp_path / "dump" / "nodes.json", c.lopsided())
    web = yaml.safe_dump_all(flatten(c.web()))
    (tmp_path / "dump" / "default" / "web.YML").write_text(web, "utf-16")
    return tmp_path / "dump"


def test_dumps_are_found_at_any_depth_and_the_rest_is_passed_over(cli, folder):
    (folder / "default" / "logs.txt").write_text('{"apiVersion": "v1", "kind": "Pod"')
    (folder / "._nodes.json").write_bytes(b"\0\5\26\7")
    (folder / ".git").mkdir()
    (folder / ".git" / "index.json").touch()
    (folder / "loop").symlink_to(folder)
    os.mkfifo(folder / "pipe.json")
    (folder / "config.yaml").write_text("mode: observe")
    (folder / "plan.json").write_text(cli("plan", "--snapshot", folder, "-o", "json").out)
    result = cli("plan", "--snapshot", folder, "-o", "json")
    assert [move["to"] for move in json.loads(result.out)["moves"]] == ["b"]
    assert "for lack of Kubernetes objects: config.yaml, plan.json" in result.err
    assert "only some namespaces" not in result.err


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("pods.json", b'{"kind": "PodList", "apiVersion": "v1", "items": [{"meta', "cut short"),
        ("pods.json", b'{\n  "apiVersion": "v1",\n  "items": [', "cut short"),
        ("pods.yaml", b"apiVersion: v1\nitems:\n- metadata: {}\n", "cut short"),
        ("pods.json", b"", "it is empty"),
        ("pods.yaml", b"NAME   READY\nweb    1/1\n", "kubectl's table"),
        ("pods.json", b"Error from server (Forbidden): pods is forbidden", "save it again"),
        ("pods.json.gz", gzip.compress(b"{}", mtime=0), "unpack it first"),
    ],
)
def test_a_damaged_dump_is_an_error_and_not_passed_over(cli, folder, name, content, cause):
    (folder / "default" / name).write_bytes(content)
    result = cli("plan", "--snapshot", folder)
    assert result.status == 1
    assert f"default/{name}" in result.err and cause in result.err


def test_a_folder_without_dumps_says_how_to_fill_it(cli, tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    result = cli("plan", "--snapshot", tmp_path)
    assert result.status == 1 and "cluster-info dump --all-namespaces" in result.err


def test_a_pod_can_be_named_like_the_folder_of_its_logs(cli, folder, monkeypatch):
    name = key(c.pods_of(c.web())[0])
    (folder / name).mkdir()
    monkeypatch.chdir(folder)
    first = cli("explain", name, "--snapshot", "default", "nodes.json")
    assert first.out.startswith(f"{name} moves")
    assert cli("explain", "--snapshot", "default", "nodes.json", name) == first


@pytest.mark.parametrize("form", [None, "zip", "gztar"])
def test_an_archive_gives_the_plan_of_its_dumps_and_names_the_files_with_no_kind(cli, folder, form):
    def moves(result):
        return [(move["pod"], move["to"]) for move in json.loads(result.out)["moves"]]

    clean = moves(cli("plan", "--snapshot", folder, "-o", "json"))
    owned = {"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Node"}]}}
    (folder / "owned.json").write_text(json.dumps(owned))
    (folder / "version.yaml").write_text("apiVersion: v1\nversion: 3\n")
    given = shutil.make_archive(str(folder), form, folder) if form else folder
    result = cli("plan", "--snapshot", given, "-o", "json")
    assert moves(result) == clean != []
    assert f"in {given}, for lack of Kubernetes objects: owned.json, version.yaml" in result.err


def test_a_fault_in_an_archive_is_named_and_nothing_is_unpacked_outside(cli, folder, tmp_path):
    (folder / "pods.json").write_text('{"apiVersion": "v1", "items": [')
    with tarfile.open(packed := tmp_path / "dump.tgz", "w:gz") as archive:
        archive.add(folder / "pods.json", f"../../{tmp_path}/escaped.json")
    result = cli("plan", "--snapshot", packed)
    assert f"dump {packed}/" in result.err and "cut short" in result.err
    assert not (tmp_path / "escaped.json").exists()
    packed.write_bytes(packed.read_bytes()[:40])
    assert f"archive {packed} cannot be unpacked" in cli("plan", "--snapshot", packed).err


@pytest.mark.parametrize("write", [json.dumps, lambda each: yaml.safe_dump(each) + "---\n"])
def test_logs_between_the_documents_are_passed_over(cli, tmp_path, write):
    title = "logs for container main of pod default/web ===="
    # A log may hold anything, and need not end its last line.
    log = (
        f'==== START {title}\n{{"kind": "Pod",\n\t]: ==== END logs for x ====\ny==== END {title}\n'
    )
    documents = [write(each) + "\n" for each in flatten(c.lopsided(), c.web())]
    (dump := tmp_path / "dump").write_text(log.join(documents) + log)
    moves = json.loads(cli("plan", "--snapshot", dump, "-o", "json").out)["moves"]
    assert [move["to"] for move in moves] == ["b"]
    dump.write_text(log.join(documents) + log[:70])
    assert cli("plan", "--snapshot", dump).status == 1
