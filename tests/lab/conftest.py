"""One lab for each module that asks for it, with the agent installed."""

import pytest

from tests.lab.cluster import Lab


@pytest.fixture(scope="module")
async def lab():
    async with Lab() as running:
        await running.install_agent()
        yield running
