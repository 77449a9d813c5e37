"""The command `rescheduler explain`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter

from rescheduler.cli.options import (
    Config,
    Context,
    Kubeconfig,
    MoreSnapshots,
    Output,
    OutputFlag,
    Snapshots,
    TrafficFile,
    dumps,
)


def explain(
    pod: Annotated[str, Argument(metavar="NAMESPACE/POD", help="It may be gone by now.")],
    more: MoreSnapshots = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    snapshot: Snapshots = None,
    config: Config = None,
    traffic: TrafficFile = None,
    output: OutputFlag = Output.table,
) -> None:
    """Show why a pod moved, why it moves next, or why it stays. It changes nothing."""
    import msgspec

    from rescheduler import planner
    from rescheduler.cli import inputs
    from rescheduler.report import explain_tables, terminal

    # In `--snapshot a b NAMESPACE/POD`, the file b is the first argument.
    if more and Path(pod).exists():
        pod, more = str(more[-1]), [Path(pod), *more[:-1]]
    if not re.fullmatch("[^/]+/[^/]+", pod):
        raise BadParameter(f"{pod!r} is not NAMESPACE/POD, as in default/web-0")
    sources = inputs.Sources(kubeconfig, context, dumps(snapshot, more), config, traffic)
    with terminal.progress() as say:
        taken, policy, warnings, now = inputs.gather(sources, say)
        # At once, since one of them may be why the pod or its Moves are not found.
        terminal.warn(warnings)
        explanation = planner.explain(taken, policy, now, pod)
    terminal.warn(explanation.warnings)
    if output is Output.json:
        terminal.print_json(
            msgspec.structs.replace(explanation, warnings=warnings + explanation.warnings)
        )
    else:
        explain_tables.print_explanation(explanation)
