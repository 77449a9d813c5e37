"""Reaching the real Prometheus: TLS, passwords, tokens, and gateways in between."""

import asyncio
import contextlib

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer

from rescheduler.config.values import Duration
from rescheduler.sandbox import Prometheus
from rescheduler.telemetry.traffic import TrafficSource
from tests.kit.certificates import self_signed
from tests.kit.exporters import (
    GRAPH,
    agent,
    exported,
    graph,
    read,
    talk,
)


async def test_an_answer_over_the_limit_is_refused(server, monkeypatch):
    await server.load(talk(f"web-{n}", "api", 1, {"start": -30}) for n in range(8000))
    assert len((await read(server)).flows) == 8000
    monkeypatch.setattr("rescheduler.telemetry.prometheus.MAX_ANSWER_BYTES", 1 << 20)
    traffic = await read(server)
    assert traffic.state == "unknown"
    assert "limit of 1 MiB" in traffic.warnings[0]


async def test_a_private_ca_a_password_and_a_path_prefix(tmp_path):
    hashed = "$2b$04$abcdefghijklmnopqrstuu/LVz6MZlItEy42I2juLihZ66HnQx/cy"
    certificate, key = map(str, self_signed(tmp_path))
    files = {"cert_file": certificate, "key_file": key}
    web_config = {"tls_server_config": files, "basic_auth_users": {"ali": hashed}}
    (tmp_path / "password").write_text("open sesame\r\n")
    ca = {"ca_file": certificate}
    right = ca | {"username": "ali", "password_file": str(tmp_path / "password")}
    async with Prometheus(prefix="prom", web_config=web_config, auth=("ali", "open sesame")) as tls:
        await tls.load(exported(agent))
        assert graph(await read(tls, **right)) == GRAPH
        assert graph(await read(tls, **right, url=tls.url + "/api/v1/")) == GRAPH
        inline = tls.url.replace("//", "//ali:open%20sesame@")
        assert graph(await read(tls, **ca, url=inline)) == GRAPH
        for wrong, cause in [
            (right | {"ca_file": ""}, "not trusted"),
            (right | {"ca_file": str(tmp_path / "password")}, "holds no certificate"),
            (right | {"password_file": str(tmp_path / "absent")}, "does not exist"),
            (right | {"url": tls.url.removesuffix("/prom")}, "path prefix"),
            (right | {"url": tls.url.replace("https", "http")}, "prometheus.url"),
            (ca | {"url": inline.replace("open", "shut")}, "401"),
            (ca | {"url": inline.removeprefix("https://")}, "not an address"),
            (ca | {"url": inline.replace("open%20", "1/")}, "not an address"),
        ]:
            traffic = await read(tls, **wrong)
            assert traffic.state == "unknown"
            assert cause in traffic.warnings[0]
            assert "sesame" not in traffic.warnings[0]


@contextlib.asynccontextmanager
async def gateway(server, intercept):
    """A reverse proxy. `intercept` may answer in Prometheus's place, or give fields to add."""

    async def handle(request):
        form = dict(await request.post())
        outcome = await intercept(request)
        if isinstance(outcome, web.Response):
            return outcome
        async with aiohttp.request("POST", server.url + request.path, data=form) as response:
            return web.json_response(await response.json() | outcome, status=response.status)

    application = web.Application()
    application.router.add_route("*", "/{path:.*}", handle)
    async with TestServer(application, handler_cancellation=True) as proxy:
        yield str(proxy.make_url(""))


async def test_a_rotated_token_and_a_tenant_header(server, tmp_path):
    async def check(request):
        sent = request.headers.get("Authorization"), request.headers.get("X-Scope-OrgID")
        if sent == (f"Bearer {valid}", "team"):
            return {}
        return web.json_response({"status": "error", "error": f"refused {sent}"}, status=401)

    await server.load(exported(agent))
    source, token, valid = TrafficSource(None), tmp_path / "token", "first-secret"
    token.write_text(valid + "\n")
    async with gateway(server, check) as url:
        login = {"url": url, "bearer_token_file": str(token), "headers": {"X-Scope-OrgID": "team"}}
        assert graph(await read(server, source=source, **login)) == GRAPH
        valid = "second-secret"
        refused = await read(server, source=source, **login)
        assert (refused.state, graph(refused)) == ("stale", GRAPH)
        assert "refused" in refused.warnings[0]
        assert "secret" not in refused.warnings[0]
        token.write_text(valid)
        assert (await read(server, source=source, **login)).state == "fresh"
        token.write_text("two-line\nsecret")
        [warning] = (await read(server, **login)).warnings
        assert "stray characters" in warning and "secret" not in warning


async def test_a_gateway_that_misbehaves(server):
    async def intercept(request):
        paths.add(request.path)
        if outcome == "hang":
            await asyncio.Event().wait()
        return outcome

    await server.load(exported(agent))
    source, paths, outcome = TrafficSource(None), set(), {}
    async with gateway(server, intercept) as url:
        outcome = {"warnings": ["PromQL info: metric might not be a counter"]}
        good = await read(server, source=source, url=url)
        assert (good.state, good.warnings) == ("fresh", ())
        for outcome, cause in [
            ({"warnings": ["store eu-1 is down"]}, "store eu-1 is down"),
            ({"isPartial": True}, "only in part"),
            (web.Response(status=307, headers={"Location": "/elsewhere"}), "redirect"),
            (web.Response(text="<html>Sign in</html>"), "other than a query result"),
            (web.Response(status=502, text="<html>"), "answered 502"),
            ("hang", "did not answer in 200ms"),
        ]:
            timeout = Duration(0.2 if outcome == "hang" else 30)
            traffic = await read(server, source=source, url=url, timeout=timeout)
            assert (traffic.state, traffic.flows) == ("stale", good.flows)
            assert cause in traffic.warnings[0]
    assert paths == {"/api/v1/query"}
