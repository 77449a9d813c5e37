"""Starting, stopping and uninstalling."""

import json
import signal

import pytest

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.store.tables import Store
from rescheduler.kube.client import connect
from rescheduler.kube.installed import CONFIG, PLAN
from rescheduler.kube.permissions import Right, lacking
from rescheduler.kube.state_object import StateObject
from rescheduler.moves.orphans import release_known
from rescheduler.moves.pod_index import PodIndex
from rescheduler.planner.state.history import PlannedStep
from rescheduler.runtime.clock import Clock
from rescheduler.sandbox import free_port
from rescheduler.sandbox.box import shipped
from rescheduler.sandbox.objects import deployment, node, pod
from rescheduler.sandbox.service import Service, configure
from rescheduler.service.metrics import Metrics
from rescheduler.service.settings import Settings
from rescheduler.service.stored_plan import StoredPlan
from tests.kit.command import command
from tests.kit.service import (
    QUICK,
    STILL,
    ended,
    eventually,
    held_pods,
    order,
    restart,
    same,
    settled,
    steering_works,
    surge_held,
    uids_of,
)


async def complaint(kubeconfig):
    """The one line with which `run` gives up."""
    addresses = [f"--{flag}=127.0.0.1:{free_port()}" for flag in ("listen", "webhook-listen")]
    status, output, complaints = await command("run", "--kubeconfig", kubeconfig, *addresses)
    assert (status, output, len(complaints.splitlines())) == (1, "", 1), complaints
    return complaints


async def test_sigterm_in_mid_surge_hands_the_pod_back_and_every_log_line_is_json(service):
    box = service.box
    await box.add(node("a"), node("b"), deployment("web", ["a"]))
    move = await surge_held(box)
    assert [(await service.get(route))[0] for route in ("/healthz", "/readyz")] == [200, 200]
    await eventually(lambda: service.metric("oldest_detached_pod_seconds"))
    assert "web" not in (await service.get("/metrics"))[1].replace("webhook", "")
    assert await service.stop() == 0
    assert await held_pods(box) == []
    await settled(box, "web", 1)
    assert await uids_of(box, "web") == {move.spec.pod_uid}
    lines = [json.loads(line) for line in service.log.splitlines()]
    assert {"move": move.key, "phase": "Interrupted"}.items() <= lines[-2].items()
    assert lines[-1]["message"] == "Stopped"

    # Our own restart earns the workload no backoff.
    box.kubelet.reset()
    await restart(service)
    assert (await ended(box, await order(box, "web", "b"))).phase == "Succeeded"


@pytest.mark.slow
async def test_a_deadline_that_passed_while_we_were_down_is_no_miss(installed):
    box = installed
    await box.add(node("a"), node("b"), deployment("web", ["a"]))
    async with Service(box, "--lease-duration", "3") as service:
        await steering_works(box)
        move = await surge_held(box)
        await service.stop(signal.SIGKILL)
        await configure(box, QUICK | STILL | {"moves": {"soak": "0s", "timeout": "1ms"}})
        await restart(service)
        move = await ended(box, move)
    assert (move.phase, move.status.misses, await held_pods(box)) == ("Interrupted", 0, [])


@pytest.mark.slow
async def test_a_bad_start_gives_one_clear_message(installed, tmp_path):
    box = installed
    ours = await box.kubeconfig_for("kube-system", "rescheduler")
    for name, resource, right in (
        ("rescheduler-pods", "pods/status", "`patch` on `pods/"),
        ("rescheduler", "nodes", "`list` on `nodes`"),
    ):
        rules = (await box.api.get(role := kinds.CLUSTER_ROLE.path(name=name)))["rules"]
        for rule in rules:
            rule["resources"] = [each for each in rule["resources"] if each != resource]
        await box.api.patch(role, {"rules": [rule for rule in rules if rule["resources"]]})
        assert right in await complaint(ours)

    await configure(box, {"mode": "automatic"})
    assert "mode" in await complaint(box.kubeconfig)

    config = json.loads(ours.read_text())
    config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{free_port()}"
    (tmp_path / "nowhere").write_text(json.dumps(config))
    assert "Cannot reach the API server" in await complaint(tmp_path / "nowhere")


async def strand_two_pods(box):
    """Leaves one pod detached and one gated, with no service. Returns the surge's Move."""
    await box.install()
    await configure(box, QUICK | STILL)
    await box.add(node("a"), node("b"), deployment("web", ["a"]))
    async with Service(box) as service:
        await steering_works(box)
        move = await surge_held(box)
        await service.stop(signal.SIGKILL)
    gate = {"schedulingGates": [{"name": well_known.GATE}]}
    await box.add(pod("gated", labels={well_known.GATE: "true"}, spec=gate))
    return move


@pytest.mark.slow
async def test_release_frees_every_pod_when_all_of_ours_is_gone(box):
    move = await strand_two_pods(box)
    await box.kubectl("delete", "-k", shipped("k8s"))
    assert len(await held_pods(box)) == 2
    status, output, _ = await command("release", "--kubeconfig", box.kubeconfig)
    assert (status, len(output.splitlines()), await held_pods(box)) == (0, 2, [])
    await eventually(same(lambda: uids_of(box, "web"), {move.spec.pod_uid}))


async def test_the_pods_that_a_watch_has_shown_are_freed(box):
    await strand_two_pods(box)
    index = PodIndex(store := Store(), Clock())
    store.load(("v1", "Pod", json.dumps(each).encode()) for each in await box.pods())
    assert len(await held_pods(box)) == 2
    async with connect(await box.kubeconfig_for("kube-system", "rescheduler")) as api:
        await release_known(api, index, moves=[])
    assert await held_pods(box) == []


async def test_a_pod_that_starts_without_its_config_map_only_observes(installed):
    async def mode(in_cluster):
        settings = Settings(installed.api, "kube-system", None, Metrics(), in_cluster)
        await settings.load()
        return settings.policy.mode

    await configure(installed, {})
    assert await mode(True) == "auto"
    await installed.api.delete(CONFIG)
    assert (await mode(True), await mode(False)) == ("observe", "auto")


@pytest.mark.slow
async def test_run_needs_only_the_crds(box, tmp_path):
    crds = shipped("k8s") / "crds"
    await box.kubectl("delete", "--ignore-not-found", "-f", crds)
    assert "kubectl apply -f k8s/crds" in await complaint(box.kubeconfig)

    await box.apply_crds(crds)
    await box.add(node("a"), node("b"), deployment("web", ["a"] * 4, cpu="900m"))
    (config := tmp_path / "config.yaml").write_text(json.dumps(QUICK))
    async with Service(box, "--config", config, kubeconfig=box.kubeconfig) as service:
        assert (await ended(box, (await eventually(service.moves))[0])).phase == "Succeeded"


async def test_a_failed_write_of_the_long_plan_is_made_again(installed):
    box, role = installed, kinds.ROLE.path("kube-system", "rescheduler-state")
    rules, steps = (await box.api.get(role))["rules"], ((PlannedStep("a/Deployment/b", "c", "d"),),)

    def stored(api):
        return StoredPlan(StateObject(api, kinds.CONFIG_MAP, "kube-system", PLAN))

    async with connect(await box.kubeconfig_for("kube-system", "rescheduler")) as ours:
        plan = stored(ours)
        await plan.read()
        await box.api.patch(role, {"rules": []})
        await eventually(
            lambda: lacking(ours, [Right("update", kinds.CONFIG_MAP, "", "kube-system", PLAN)])
        )
        await plan.write(steps)
        assert (await plan.read(), await stored(box.api).read()) == (steps, ())
        await box.api.patch(role, {"rules": rules})

        async def rewritten():
            await plan.write(steps)
            return await stored(box.api).read()

        await eventually(same(rewritten, steps))
