"""The command `rescheduler history`."""

import asyncio
import time
from typing import Annotated

from typer import Option

from rescheduler.cli.options import Context, Kubeconfig, Output, OutputFlag
from rescheduler.errors import UserError


def history(
    days: Annotated[int, Option(min=1, max=90, metavar="N", help="Today, and those before.")] = 7,
    output: OutputFlag = Output.table,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show the service's moves, and what they saved beside what was predicted."""
    from rescheduler.cluster import kinds
    from rescheduler.kube import installed
    from rescheduler.kube.client import connect
    from rescheduler.ledger.records import DAY, Ledger, Tally, date_of, decoded
    from rescheduler.report import history_tables, terminal

    async def read() -> Ledger:
        async with connect(kubeconfig, context) as api:
            namespace = await installed.find_namespace(api)
            found = await api.find(kinds.CONFIG_MAP.path(namespace, installed.HISTORY))
        if found is None:
            raise UserError(
                f"There is no ConfigMap {namespace}/{installed.HISTORY}, in which the service "
                "keeps its history. Install or upgrade the service; see docs/tasks/install.md."
            )
        return decoded(found.get("data") or {})

    ledger, first = asyncio.run(read()), time.time() - (days - 1) * DAY
    shown = ledger.since(first)
    if output == Output.table:
        history_tables.print_history(ledger, shown, date_of(first))
        return
    terminal.print_json(
        {
            "since": date_of(first),
            "total": Tally.of(shown.values()),
            "days": shown,
            "allTime": ledger.total,
            "awaitingRemoval": sorted(ledger.emptied),
        }
    )
