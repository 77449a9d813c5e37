"""Kubeconfig files and exec plugins, by kubectl's rules."""

import base64
import json
import os
import re
import subprocess
import sys
from contextlib import aclosing
from datetime import UTC, datetime, timedelta

import pytest

from rescheduler.errors import UserError
from rescheduler.kube import plugin
from rescheduler.kube.credentials import Credentials
from rescheduler.webhook.certificates import _issue

VERSION = "client.authentication.k8s.io/v1"
CREDENTIAL = json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": {"token": "t"}})


def write(path, current=None, **contexts):
    """Each context has a cluster and a user of its own name, and its value is the user."""
    config = {
        "current-context": current,
        "contexts": [{"name": n, "context": {"cluster": n, "user": n}} for n in contexts],
        "clusters": [{"name": n, "cluster": {"server": f"https://{n}.invalid"}} for n in contexts],
        "users": [{"name": name, "user": user} for name, user in contexts.items()],
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(config))
    return path


def with_plugin(folder, script, **settings):
    (program := folder / "login").write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    entry = {"apiVersion": VERSION, "command": "./login", **settings}
    return write(folder / "config", "a", a={"exec": entry})


async def access(path=None, context=None):
    async with aclosing(Credentials(path, context)) as credentials:
        found = await credentials.current()
    return found.server, dict(found.headers).get("Authorization")


async def test_the_first_file_wins_and_paths_start_from_their_own_file(tmp_path, monkeypatch):
    (empty := tmp_path / "empty").write_text("")
    first = write(tmp_path / "first", "", a={"token": "first"})
    second = write(tmp_path / "in" / "second", "a", a={"token": "no"}, b={"tokenFile": "token"})
    (tmp_path / "in" / "token").write_text("second\n")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, (empty, first, "", second))))
    assert await access() == ("https://a.invalid", "Bearer first")
    assert await access(context="b") == ("https://b.invalid", "Bearer second")
    # The flag takes the place of the list.
    assert await access(second) == ("https://a.invalid", "Bearer no")


@pytest.mark.parametrize(
    ("context", "words"),
    [("c", "no context c; give --context one of a, b"), (None, "no current-context; give")],
)
async def test_a_wrong_context_lists_the_right_ones(tmp_path, context, words):
    with pytest.raises(UserError, match=words):
        await access(write(tmp_path / "config", a={}, b={}), context)


async def test_a_plugin_beside_the_file_gets_its_arguments_and_is_run_once(tmp_path, monkeypatch):
    monkeypatch.setattr("rescheduler.kube.credentials.REREAD_AFTER", 0)
    script = f"""echo "$1 $REGION $KUBERNETES_EXEC_INFO" >> {tmp_path}/calls; echo '{CREDENTIAL}'"""
    settings = {"args": ["get"], "env": [{"name": "REGION", "value": "north"}]}
    settings |= {"provideClusterInfo": True, "interactiveMode": "Never"}
    credentials = Credentials(with_plugin(tmp_path, script, **settings), None)
    for _ in range(2):
        assert (await credentials.current()).headers == (("Authorization", "Bearer t"),)
    await credentials.aclose()
    [call] = (tmp_path / "calls").read_text().splitlines()
    argument, region, request = call.split(" ", 2)
    assert (argument, region) == ("get", "north")
    assert json.loads(request)["spec"] == {
        "interactive": False,
        "cluster": {"server": "https://a.invalid"},
    }


async def test_a_plugin_may_give_a_certificate(tmp_path):
    pem = _issue("me", datetime.now(UTC) + timedelta(hours=1), None).pem().decode()

    async def using(key):
        status = {"clientCertificateData": pem, "clientKeyData": key}
        (tmp_path / "issued").write_text(json.dumps({"status": status}))
        return await access(with_plugin(tmp_path, f"cat {tmp_path}/issued"))

    assert await using(pem) == ("https://a.invalid", None)
    # So the pair really is loaded.
    with pytest.raises(UserError, match="Cannot use the kubeconfig"):
        await using("not a key")


@pytest.mark.parametrize(
    ("script", "settings", "words"),
    [
        ("", {"command": "./absent", "installHint": "Install\nit"}, "; Install it"),
        ("echo 'log in\nfirst' >&2; exit 3", {}, "exited with 3 (log in first)"),
        ("echo a-bare-token", {}, "printed something other than an ExecCredential"),
        ("""echo '{"status": {}}'""", {}, "neither a token nor a certificate"),
        ("", {"apiVersion": None}, "needs both command and apiVersion"),
    ],
)
async def test_a_plugin_that_fails_is_one_line(tmp_path, script, settings, words):
    with pytest.raises(UserError, match=re.escape(words)) as failure:
        await access(with_plugin(tmp_path, script, **settings))
    assert not re.search("\n|a-bare-token", str(failure.value))


async def test_a_plugin_that_hangs_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(plugin, "TIMEOUT", 0.05)
    with pytest.raises(UserError, match="did not finish"):
        await access(with_plugin(tmp_path, "exec sleep 600"))


async def test_a_password_and_an_auth_providers_token_are_sent(tmp_path):
    claims = base64.urlsafe_b64encode(b'{"exp": 9999999999}').decode().rstrip("=")
    provider = {"name": "oidc", "config": {"id-token": f"e30.{claims}.c2ln"}}
    users = {"a": {"username": "me", "password": "pw"}, "b": {"auth-provider": provider}}
    path = write(tmp_path / "config", **users)
    assert (await access(path, "a"))[1] == "Basic bWU6cHc="
    assert (await access(path, "b"))[1] == f"Bearer e30.{claims}.c2ln"


def certificate():
    pem = _issue("me", datetime.now(UTC) + timedelta(hours=1), None).pem()
    return pem, base64.b64encode(pem).decode()


@pytest.mark.parametrize("in_memory", [True, False])
async def test_an_inline_key_leaves_no_file_behind(tmp_path, monkeypatch, in_memory):
    _, data = certificate()
    user = {"client-certificate-data": data, "client-key-data": data}
    path = write(tmp_path / "config", "a", a=user)
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    if not in_memory:
        monkeypatch.delattr(os, "memfd_create", raising=False)
    descriptors = len(os.listdir("/dev/fd"))
    async with aclosing(Credentials(path, None)) as credentials:
        await credentials.current()
        assert list(temporary.iterdir()) == []
        assert len(os.listdir("/dev/fd")) <= descriptors


async def test_connections_are_kept_until_a_certificate_is_rotated(tmp_path, monkeypatch):
    monkeypatch.setattr("rescheduler.kube.credentials.REREAD_AFTER", 0)
    (pem := tmp_path / "pem").write_bytes(certificate()[0])
    path = write(tmp_path / "config", "a", a={"client-certificate": "pem", "client-key": "pem"})
    async with aclosing(Credentials(path, None)) as credentials:
        first = (await credentials.current()).transport
        assert (await credentials.current()).transport is first
        pem.write_bytes(certificate()[0])
        assert (await credentials.current()).transport is not first


async def test_a_pods_token_is_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr("rescheduler.kube.credentials.REREAD_AFTER", 0)
    monkeypatch.setattr("rescheduler.kube.access.SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "443")
    with pytest.raises(UserError, match="automountServiceAccountToken"):
        await access()
    (tmp_path / "ca.crt").write_bytes(certificate()[0])
    async with aclosing(Credentials(None, None)) as credentials:
        for token in ("first", "second"):
            (tmp_path / "token").write_text(f"{token}\n")
            found = await credentials.current()
            assert found.server == "https://[::1]:443"
            assert found.headers == (("Authorization", f"Bearer {token}"),)


async def test_a_refreshed_token_is_not_written_to_the_kubeconfig(tmp_path):
    issued = {"credential": {"access_token": "new", "token_expiry": "2999-01-01T00:00:00Z"}}
    (tmp_path / "issued").write_text(json.dumps(issued))
    provider = {"name": "gcp", "config": {"cmd-path": "cat", "cmd-args": f"{tmp_path}/issued"}}
    path = write(tmp_path / "config", "a", a={"auth-provider": provider})
    before = path.read_bytes()
    assert (await access(path))[1] == "Bearer new"
    assert path.read_bytes() == before


def test_a_command_that_needs_no_cluster_does_not_import_the_library(tmp_path):
    script = """
import contextlib, sys
import rescheduler.cli.inputs, rescheduler.convert.conversion, rescheduler.report.page
from rescheduler.cli import main
sys.argv = ["rescheduler", "plan", "--snapshot", sys.argv[1]]
with contextlib.suppress(SystemExit):
    main()
print("kubernetes_asyncio" in sys.modules)
"""
    (dump := tmp_path / "dump.json").write_text('{"kind": "List", "items": []}')
    done = subprocess.run([sys.executable, "-c", script, dump], capture_output=True, text=True)
    assert "has no nodes" in done.stderr
    assert done.stdout == "False\n"
