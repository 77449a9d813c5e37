import json
import sys
from datetime import UTC, datetime, timedelta

import pytest

from rescheduler.cluster.kinds import CONFIG_MAP, EVENT, NODE, POD, Kind
from rescheduler.errors import UserError
from rescheduler.kube.client import connect
from rescheduler.kube.events import record
from rescheduler.kube.failures import ApiError, Unreachable
from rescheduler.sandbox import free_port
from rescheduler.sandbox.objects import node

SETTINGS = CONFIG_MAP.path("default", "settings")
SECRET = "a-token-that-must-not-be-shown"


def settings(**data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": data}


def edited(box, path, user=None, **cluster):
    config = json.loads(box.kubeconfig.read_text())
    config["clusters"][0]["cluster"] |= cluster
    if user:
        config["users"][0]["user"] = user
    path.write_text(json.dumps(config))
    return path


async def test_each_kind_of_write(box):
    api = box.api
    await api.create(CONFIG_MAP.path("default"), settings(a="1"), dry_run=True)
    assert await api.find(SETTINGS) is None

    first = await api.create(CONFIG_MAP.path("default"), settings(a="1"))
    await api.patch(SETTINGS, {"data": {"b": "2"}})
    await api.patch(SETTINGS, {"data": {"never": "0"}}, dry_run=True)
    await api.patch(SETTINGS, [{"op": "remove", "path": "/data/a"}])
    assert (await api.get(SETTINGS))["data"] == {"b": "2"}

    with pytest.raises(ApiError) as stale:
        await api.replace(SETTINGS, first)
    assert (stale.value.status, stale.value.reason) == (409, "Conflict")
    with pytest.raises(ApiError, match="UID"):
        await api.delete(SETTINGS, uid="another")
    await api.delete(SETTINGS, uid=first["metadata"]["uid"])
    assert await api.delete(SETTINGS) == {}


async def test_a_missing_permission_names_the_verb_and_the_resource(box):
    async with connect(await box.kubeconfig_for("default", "default")) as api:
        with pytest.raises(ApiError, match="Grant that account `list` on `pods`"):
            await api.get(POD.path())


async def test_a_missing_crd_says_how_to_install_it(box):
    # A version that is never served, since other tests install the CRDs.
    absent = Kind("Move", "rescheduler.io/v0", "moves")
    with pytest.raises(ApiError, match="kubectl apply -f k8s/crds"):
        await box.api.get(absent.path())


async def test_an_unreachable_server_is_named(box, tmp_path):
    server = f"https://127.0.0.1:{free_port()}"
    async with connect(edited(box, tmp_path / "config", server=server)) as api:
        with pytest.raises(Unreachable, match=f"{server}: connection refused"):
            await api.get(NODE.path())


async def test_a_certificate_for_another_name_is_refused(box, tmp_path):
    async with connect(edited(box, tmp_path / "config", **{"tls-server-name": "other"})) as api:
        with pytest.raises(Unreachable, match="certificate is not trusted"):
            await api.get(NODE.path())


async def test_a_wrong_token_says_to_log_in(box, tmp_path):
    async with connect(edited(box, tmp_path / "config", user={"token": "wrong"})) as api:
        with pytest.raises(ApiError, match="Log in again"):
            await api.get(NODE.path())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "There is no kubeconfig"),
        ("", "not a kubeconfig"),
        (f"users: [{{token: {SECRET}", "not a kubeconfig"),
        ("kind: Config", "current-context"),
        (
            "{current-context: c, contexts: [{name: c, context: {cluster: k, user: u}}],"
            f" users: [{{name: u, token: {SECRET}}}]}}",
            "which has no server",
        ),
    ],
)
async def test_a_bad_kubeconfig_is_one_message_without_secrets(tmp_path, content, cause):
    path = tmp_path / "config"
    if content is not None:
        path.write_text(content)
    with pytest.raises(UserError, match=cause) as failure:
        async with connect(path):
            pass
    assert str(path) in str(failure.value)
    assert SECRET not in str(failure.value)


async def test_the_first_file_in_the_environment_picks_the_context(box, tmp_path, monkeypatch):
    later = tmp_path / "later"
    later.write_text("current-context: elsewhere")
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'absent'}:{box.kubeconfig}:{later}")
    async with connect() as api:
        assert (await api.get("/version"))["major"] == "1"


@pytest.mark.parametrize("expired", [True, False], ids=["expired", "revoked"])
async def test_an_exec_plugin_runs_again(box, tmp_path, expired):
    def token_of(kubeconfig):
        return json.loads(kubeconfig.read_text())["users"][0]["user"]["token"]

    def issue(token, lasts):
        status = {"token": token, "expirationTimestamp": (datetime.now(UTC) + lasts).isoformat()}
        credential = {"apiVersion": version, "kind": "ExecCredential", "status": status}
        (tmp_path / "credential").write_text(json.dumps(credential))

    version = "client.authentication.k8s.io/v1"
    script = f"print(open({str(tmp_path / 'credential')!r}).read())"
    plugin = {"apiVersion": version, "command": sys.executable, "args": ["-c", script]}
    if expired:  # Still accepted, but with no rights: only its date can prompt a new one.
        issue(token_of(await box.kubeconfig_for("default", "default")), timedelta(0))
    else:
        issue("revoked", timedelta(hours=1))
    async with connect(edited(box, tmp_path / "config", user={"exec": plugin})) as api:
        issue(token_of(box.kubeconfig), timedelta(hours=1))
        assert (await api.get(NODE.path()))["items"] == []


async def test_an_event_is_recorded_and_a_refused_one_is_only_logged(box, caplog):
    await box.add(node("a"))
    about = {"apiVersion": "v1", "kind": "Node", "name": "a"}
    await record(box.api, about, "Crowded", "x" * 5000, warning=True)
    async with connect(await box.kubeconfig_for("default", "default")) as powerless:
        await record(powerless, about, "Crowded", "refused")

    [event] = (await box.api.get(EVENT.path(), fieldSelector="reason=Crowded"))["items"]
    assert (event["type"], event["involvedObject"]["name"]) == ("Warning", "a")
    assert "`create` on `events`" in caplog.text
