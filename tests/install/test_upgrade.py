"""Upgrades from each release, taken from the git history, while it has a pod in mid-move."""

import signal
import subprocess
from pathlib import Path

import pytest

from rescheduler.kube.installed import REGISTRATION
from rescheduler.sandbox import Sandbox
from rescheduler.sandbox.objects import deployment, node
from rescheduler.sandbox.observer import Observer
from rescheduler.sandbox.service import Service, configure
from rescheduler.webhook.registration import client_config_patch
from tests.kit.service import at_rest, eventually, held_pods, nodes_of, reread, steering_works

ROOT = Path(__file__).parents[2]
RELEASES = {"0.1": "24d73a8", "0.2": "e976879"}
# As a user of that release has it. The upgrade leaves it so.
CONFIG = {"interval": "1s", "minPodAge": "0s", "moves": {"soak": "1s"}}
CONFIG["budgets"] = {"cooldown": "0s", "concurrent": 1}


@pytest.fixture(scope="module", params=RELEASES)
def earlier(request, tmp_path_factory):
    folder, commit = tmp_path_factory.mktemp("earlier"), RELEASES[request.param]
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "x"], cwd=folder, input=archive.stdout, check=True)
    return folder


@pytest.mark.parametrize(
    ("how", "outcome"), [(signal.SIGKILL, "Succeeded"), (signal.SIGTERM, "Interrupted")]
)
async def test_a_surge_is_finished_or_handed_back_and_no_pod_goes_dark(
    earlier, monkeypatch, how, outcome
):
    async with Sandbox() as box:
        await box.install(earlier / "k8s")
        await configure(box, CONFIG)
        shipped = (await box.api.get(REGISTRATION))["webhooks"][0]["clientConfig"]
        await box.add(node("a"), node("b"), [deployment(name, "a", cpu=1) for name in "xy"])
        box.kubelet.holds = lambda pod: True
        async with Observer(box.api) as observer:
            # `python -c` imports from the folder that it runs in.
            monkeypatch.chdir(earlier)
            async with Service(box) as old:
                monkeypatch.undo()

                async def landing():
                    bound = "b" in await nodes_of(box, "x") + await nodes_of(box, "y")
                    return bound and [m for m in await old.moves() if m.phase == "Landing"]

                [move] = await eventually(landing, "a replacement to be bound")
                # A metric that it did not have shows that this is the earlier release.
                assert "rescheduler_build_info" not in (await old.get("/metrics"))[1]
                # Here the webhook has an address, where a cluster's has the Service.
                await box.api.patch(REGISTRATION, client_config_patch(shipped))
                await box.install()
                await configure(box, CONFIG)
                await old.stop(how)
            async with Service(box) as new:
                await steering_works(box)
                box.kubelet.reset()
                moves = await at_rest(new)
        assert (await reread(box, move)).phase == outcome
        assert [each.phase for each in moves].count("Succeeded") == 1
        assert sorted(await nodes_of(box, "x") + await nodes_of(box, "y")) == ["a", "b"]
        assert await held_pods(box) == []
        assert observer.fewest == {"default/x": 1, "default/y": 1}
