"""A sandbox and a service for each test, and the folder with the other programs."""

from pathlib import Path

import pytest

from rescheduler.sandbox import Sandbox
from rescheduler.sandbox.service import Service, configure
from tests.kit.service import STILL, quick, steering_works

NEEDED = (
    "cluster-autoscaler",
    "karpenter",
    "karpenter-crds",
    "rollouts-controller",
    "rollouts-crds",
)


def pytest_addoption(parser):
    parser.addoption("--neighbours", default="", metavar="FOLDER")


@pytest.fixture(scope="session")
def programs(request):
    folder = Path(request.config.getoption("--neighbours")).resolve()
    if missing := [name for name in NEEDED if not (folder / name).exists()]:
        names = ", ".join(missing)
        pytest.fail(f"NEIGHBOURS={folder} lacks {names}: see CONTRIBUTING.md", pytrace=False)
    return folder


@pytest.fixture
async def service(programs):
    """It plans no move until `tune` is called."""
    async with Sandbox() as box:
        box.kubelet.start_delay = 0.5
        await box.install()
        await configure(box, quick(**STILL))
        async with Service(box) as running:
            await steering_works(box)
            yield running
            print(running.log)
            assert "Traceback" not in running.log
