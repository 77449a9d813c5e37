"""`rescheduler agent`."""

import asyncio
import signal
from pathlib import Path
from typing import Annotated

from typer import Option

from rescheduler.cli.options import Context, Kubeconfig, address

Node = Annotated[str, Option(metavar="NAME", envvar="NODE_NAME", help="The node that it runs on.")]
Address = Annotated[str, Option(metavar="HOST:PORT", help="For /metrics, /healthz and /readyz.")]
Interval = Annotated[
    float, Option(metavar="SECONDS", min=0.1, max=3600, help="Between readings of conntrack.")
]
ScrapeInterval = Annotated[
    float,
    Option(metavar="SECONDS", min=0, max=3600, help="Prometheus's. New series show 0 for so long."),
]
MaxSeries = Annotated[int, Option(metavar="N", min=1, help="The most pairs of workloads.")]
Lookups = Annotated[
    float, Option(metavar="N", min=0.01, help="The most questions about other nodes' addresses.")
]
Switch = Annotated[
    Path | None, Option(metavar="FILE", help="A writable nf_conntrack_acct, to switch on at start.")
]


def agent(
    node: Node,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    listen: Address = ":9753",
    interval: Interval = 15,
    scrape_interval: ScrapeInterval = 60,
    max_series: MaxSeries = 2000,
    lookups_per_second: Lookups = 1,
    accounting_switch: Switch = None,
) -> None:
    """Count the bytes between pods on this node, for Prometheus."""
    from rescheduler.agent import exporter
    from rescheduler.service import logs

    options = exporter.Options(
        kubeconfig,
        context,
        node,
        address(listen, "--listen"),
        interval,
        scrape_interval,
        max_series,
        lookups_per_second,
        accounting_switch,
    )

    async def until_told_to_stop() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await exporter.run(options, stop)

    logs.log_as_json()
    asyncio.run(until_told_to_stop())
