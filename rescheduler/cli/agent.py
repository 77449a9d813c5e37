"""The command `rescheduler agent`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from rescheduler.cli.options import Address, Context, Kubeconfig, address

Node = Annotated[str, Option(metavar="NAME", envvar="NODE_NAME", help="The node that it runs on.")]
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
    from rescheduler.cli.daemon import run_until_signalled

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
    run_until_signalled(lambda stop: exporter.run(options, stop))
