"""Starts the agent's parts and runs them until it is told to stop."""

import asyncio
import contextlib
import logging
from pathlib import Path
from typing import NamedTuple

from rescheduler.agent.conntrack import Conntrack
from rescheduler.agent.endpoints import application
from rescheduler.agent.rounds import Rounds, Sampler
from rescheduler.agent.series import Series
from rescheduler.cluster.kinds import NODE
from rescheduler.errors import UserError, ungrouped
from rescheduler.kube.client import Api, connect
from rescheduler.runtime.serving import serve

log = logging.getLogger(__name__)


class Options(NamedTuple):
    """The flags of `rescheduler agent`."""

    kubeconfig: Path | None
    context: str | None
    node: str
    listen: tuple[str, int]
    interval: float
    scrape_interval: float
    max_series: int
    lookups_per_second: float
    accounting_switch: Path | None


async def run(options: Options, stop: asyncio.Event) -> None:
    """Counts traffic and serves the metrics until `stop` is set."""
    async with contextlib.AsyncExitStack() as stack:
        api = await stack.enter_async_context(connect(options.kubeconfig, options.context))
        await _check_node(api, options.node)
        conntrack = stack.enter_context(contextlib.closing(Conntrack()))
        if options.accounting_switch:
            _switch_on(options.accounting_switch)
        series = Series(options.max_series, options.scrape_interval)
        rounds = Rounds(api, options.node, Sampler(conntrack), series, options.lookups_per_second)
        await stack.enter_async_context(serve(application(rounds), options.listen, "--listen"))
        log.info("Counting the traffic of the pods on %s", options.node)
        with ungrouped():
            async with asyncio.TaskGroup() as tasks:
                counting = tasks.create_task(rounds.run(options.interval), name="rounds")
                await stop.wait()
                counting.cancel()


async def _check_node(api: Api, name: str) -> None:
    """Raises if there is no such node, since a misspelt one would just show no traffic."""
    found = await api.get(NODE.path(), fieldSelector=f"metadata.name={name}")
    if not found["items"]:
        raise UserError(f"The cluster has no node {name}. Give --node as `kubectl get nodes` does.")


def _switch_on(switch: Path) -> None:
    try:
        if switch.read_text().strip() == "0":
            switch.write_text("1")
            log.info("Switched conntrack accounting on")
    except OSError as error:
        # The node may have it on anyway, and each round says so if not.
        log.warning("Cannot switch accounting on through %s: %s.", switch, error.strerror)
