"""`rescheduler doctor` on a real control plane: each failure, and the same check passing."""

import asyncio
import json
import re
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from rescheduler.cluster import kinds
from rescheduler.kube.installed import REGISTRATION
from rescheduler.kube.lease import PLANNED, PLANNING_FAILURE
from rescheduler.sandbox import free_port
from rescheduler.sandbox.objects import deployment, node, stateful_set
from rescheduler.sandbox.service import configure
from rescheduler.service.rights import every_right
from tests.kit.cases import account, binding, role
from tests.kit.phrases import manifest
from tests.kit.service import eventually, flow

ROLE, OVER_PODS, OVER_MOVES = (
    kinds.CLUSTER_ROLE.path(name=f"rescheduler{part}") for part in ("", "-pods", "-moves")
)
LEASE = kinds.LEASE.path("kube-system", "rescheduler")
ADMISSION = "/apis/admissionregistration.k8s.io/v1/validatingadmission"
TENANTS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/tenants.rescheduler.io"


class Doctor:
    def __init__(self, box, run):
        self._box, self._run = box, run

    async def __call__(self, *flags, kubeconfig=None):
        """By check, its state and its words."""
        result = await self._run(*flags, "--kubeconfig", kubeconfig or self._box.kubeconfig)
        assert not result.err
        lines = re.findall(r"^(\w+) +(\w+) +(.*(?:\n .*)?)", result.out, re.MULTILINE)
        assert all("\n" in words for state, _, words in lines if state == "failed"), "No remedy"
        assert result.status == any(state == "failed" for state, _, _ in lines)
        return {check: (state, words) for state, check, words in lines}

    async def finds(self, check, state, *flags, **options):
        """The API server takes a moment to act on a changed role, CRD or registration."""

        async def found():
            seen, words = (await self(*flags, **options))[check]
            return words if seen == state else None

        return await eventually(found, f"{check} to be {state}")


@pytest.fixture
def doctor(sandbox, cli):
    return Doctor(sandbox, partial(asyncio.to_thread, cli, "doctor"))


@asynccontextmanager
async def edited(box, path, part, change):
    before = (await box.api.get(path))[part]
    await box.api.patch(path, {part: change(json.loads(json.dumps(before)))})
    try:
        yield
    finally:
        await box.api.patch(path, {part: before})


def states(found):
    return {check: state for check, (state, _) in found.items()}


def without(resource):
    def change(rules):
        kept = [r | {"resources": [n for n in r["resources"] if n != resource]} for r in rules]
        return [rule for rule in kept if rule["resources"]]

    return change


async def test_with_nothing_installed_it_says_what_to_apply(box, doctor):
    found = await doctor()
    for check in ("Permissions", "Webhook", "Leader"):
        assert found[check][0] == "failed"
    assert "kubectl apply -k k8s" in found["Permissions"][1]

    # As `run --webhook-url` registers itself, with no ServiceAccount.
    hook = {"name": "a.b.c", "admissionReviewVersions": ["v1"], "sideEffects": "None"}
    hook["clientConfig"] = {"url": f"https://127.0.0.1:{free_port()}"}
    body = {"metadata": {"name": "rescheduler"}, "webhooks": [hook]}
    await box.api.create(kinds.WEBHOOK_REGISTRATION.path(), body)
    assert "your own account has all" in await doctor.finds("Permissions", "ok")


async def test_a_broken_webhook_crd_or_config(installed, doctor):
    box = installed
    assert "no caBundle" in await doctor.finds("Webhook", "failed")
    nowhere = {"url": f"https://127.0.0.1:{free_port()}", "caBundle": "AAAA"}
    patch = [{"op": "replace", "path": "/webhooks/0/clientConfig", "value": nowhere}]
    await box.api.patch(REGISTRATION, patch)
    words = await doctor.finds("Webhook", "failed")
    assert "no answer from the webhook" in words
    assert nowhere["url"] in words
    await box.api.delete(REGISTRATION)
    assert "does not exist" in await doctor.finds("Webhook", "failed")

    def unserved(spec):
        return spec | {"versions": [each | {"served": False} for each in spec["versions"]]}

    async with edited(box, TENANTS, "spec", unserved):
        assert "not serve tenants.rescheduler.io" in await doctor.finds("CRDs", "failed")
    await doctor.finds("CRDs", "ok")

    await configure(box, "intervall: 5s")
    found = await doctor()
    assert "did you mean interval?" in found["Config"][1]
    assert found["Config"][0] == found["Prometheus"][0] == "failed"


async def test_a_sound_installation_passes_and_is_left_as_it_was(service, doctor):
    box = service.box
    await box.add(node("a"), deployment("web", "a"), stateful_set("db", "a"))
    before, found = await box.pods(), await doctor()
    assert states(found) == {
        **dict.fromkeys(("CRDs", "Permissions", "Policies", "Webhook", "Leader"), "ok"),
        **dict.fromkeys(("Planning", "Pause", "Config", "Detach", "Movable", "Pools"), "ok"),
        **dict.fromkeys(("PauseWhen", "Prometheus", "Traffic"), "off"),
    }
    for check in "Policies", "Detach":
        assert found[check][1].startswith("As the service's account")
    assert found["Movable"][1].startswith("1 of 2 application pods may move (50%).")
    assert (await service.moves(), await box.pods()) == ([], before)
    # The service's own account may ask only about itself, and that is enough.
    own = await doctor(kubeconfig=await box.kubeconfig_for("kube-system", "rescheduler"))
    assert states(own) == states(found)
    powerless = await doctor(kubeconfig=await box.kubeconfig_for("default", "default"))
    for check in ("Permissions", "Webhook", "Config"):
        assert powerless[check][1].startswith("Cannot be checked: ")
    assert {powerless[check][0] for check in ("Policies", "Leader", "Planning")} == {"warning"}

    # Every right that the manifests give is one that is checked.
    own = (kinds.ROLE.path("kube-system", name) for name in ("rescheduler", "rescheduler-state"))
    roles = [await box.api.get(path) for path in (ROLE, OVER_PODS, OVER_MOVES, *own)]
    assert {
        (verb, resource)
        for rule in (rule for role in roles for rule in role["rules"])
        for verb in rule["verbs"]
        for resource in rule["resources"]
    } == {(r.verb, f"{r.kind.plural}/{r.subresource}".rstrip("/")) for r in every_right("")}

    async with edited(box, OVER_PODS, "rules", without("pods/eviction")):
        assert "lacks `create` on `pods/eviction`." in await doctor.finds("Permissions", "failed")
    async with edited(box, OVER_MOVES, "rules", without("events")):
        assert "no Event is recorded" in await doctor.finds("Permissions", "warning")
    await doctor.finds("Permissions", "ok")


async def test_a_leader_that_is_dead_stuck_or_failing(installed, doctor):
    def ago(seconds):
        return (datetime.now(UTC) - timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")

    async def finding(check, planned=None, failure=None, renewed=0, lasts=600):
        spec = {"holderIdentity": "one", "leaseDurationSeconds": lasts}
        spec |= {"acquireTime": ago(9000), "renewTime": ago(renewed)}
        notes = {PLANNED: planned and ago(planned), PLANNING_FAILURE: failure}
        await installed.api.patch(LEASE, {"metadata": {"annotations": notes}, "spec": spec})
        return " ".join((await doctor())[check])

    assert "nobody holds" in await doctor.finds("Leader", "failed")
    dead = await finding("Leader", renewed=60, lasts=1)
    assert dead.startswith("failed No replica leads: one has stopped renewing")
    assert (await finding("Planning")).startswith("warning Cannot be checked")
    assert (await finding("Planning", 5)).startswith("ok The leader last planned")
    assert (await finding("Planning", 3600)).startswith("failed The leader last planned")
    assert (await finding("Planning", 5, "boom")).startswith(
        "failed The leader's last cycle failed"
    )


async def test_policies_that_are_not_in_force_are_found_with_no_harm_done(installed, doctor):
    box = installed
    await box.add(node("a"), deployment("web", "a"))
    reading = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}
    asking = reading | {"resources": ["subjectaccessreviews"], "verbs": ["create"]}
    auditor = role("auditor", reading, asking)
    await box.add(manifest(kinds.SERVICE_ACCOUNT, "auditor", "default"), auditor)
    await box.add(binding(auditor, account("default", "auditor")))
    reader, before = await box.kubeconfig_for("default", "auditor"), await box.pods()
    assert "Read, not tried" in await doctor.finds("Policies", "ok", kubeconfig=reader)

    def for_another(spec):
        return spec | {"matchConditions": [{"name": "other", "expression": "false"}]}

    async with (
        edited(box, f"{ADMISSION}policies/rescheduler-requests", "spec", for_another),
        edited(box, f"{ADMISSION}policies/rescheduler", "spec", for_another),
        edited(box, f"{ADMISSION}policies/rescheduler-nodes", "spec", for_another),
    ):

        async def all_lifted():
            return (
                "delete a pod, and rewrite a pod, and relabel a node"
                in (await doctor())["Policies"][1]
            )

        await eventually(all_lifted)
        words = await doctor.finds("Policies", "failed", kubeconfig=reader)
        assert "rescheduler, rescheduler-requests, rescheduler-nodes" in words
    assert await box.pods() == before
    await doctor.finds("Policies", "ok")


async def test_prometheus_and_the_share_of_traffic_that_maps(service, doctor, tmp_path):
    box = service.box

    async def at(url):
        (config := tmp_path / "config").write_text(json.dumps({"prometheus": {"url": url}}))
        return await doctor("--config", config)

    found = await at(f"http://127.0.0.1:{free_port()}")
    assert found["Prometheus"][0] == found["Traffic"][0] == "failed"
    assert "connection refused" in found["Prometheus"][1]

    found = await at(box.prometheus.url)
    assert (found["Prometheus"][0], found["Traffic"][0]) == ("ok", "failed")
    assert "returned nothing" in found["Traffic"][1]

    await box.add(node("a"), deployment("web", "a"), deployment("db", "a"))
    await box.prometheus.load([flow("web", "db", 19e6), flow("web", "gone", 1e6)])
    state, words = (await at(box.prometheus.url))["Traffic"]
    assert (state, words[:6]) == ("ok", "95% of")

    for rate, share, wanted in ((1, "75%", "warning"), (7, "30%", "failed")):
        rows = f"default/web,default/db,3\ndefault/web,default/gone,{rate}"
        (table := tmp_path / "traffic").write_text(f"source,destination,bytes_per_second\n{rows}")
        state, words = (await doctor("--traffic", table))["Traffic"]
        assert (state, words[:3], "default/gone" in words) == (wanted, share, True)
