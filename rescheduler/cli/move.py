"""The command `rescheduler move`."""

import asyncio
import re
import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Exit, Option

from rescheduler.cli.options import Context, Kubeconfig
from rescheduler.errors import UserError

if TYPE_CHECKING:
    from rescheduler.cluster.records.moves import Move
    from rescheduler.kube.client import Api

_NOT_MOVED, _INTERRUPTED = 3, 130
_LOOK_AGAIN = 0.25
_DOING = {
    "Pending": "waiting for its turn",
    "Steering": "checking that the move can work",
    "Replacing": "replacing the pod",
    "Landing": "waiting for the new pod to serve",
    "Evicting": "evicting the old pod",
    "RollingBack": "rolling back",
}


def move(
    pod: Annotated[str, Argument(metavar="NAMESPACE/POD")],
    to: Annotated[str, Option(metavar="NODE", help="Otherwise its best other node.")] = "",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Move one pod by the safest method. It exits with 3 if the move does not succeed."""
    import msgspec

    from rescheduler import planner
    from rescheduler.cli import inputs
    from rescheduler.cluster import kinds
    from rescheduler.cluster.records.moves import Move
    from rescheduler.kube.client import connect
    from rescheduler.moves.writer import manifest
    from rescheduler.report import terminal
    from rescheduler.webhook.registration import probe

    if not re.fullmatch("[^/]+/[^/]+", pod):
        raise BadParameter(f"{pod!r} is not NAMESPACE/POD, as in shop/web-0")
    with terminal.progress() as say:
        sources = inputs.Sources(kubeconfig, context, [], None, None)
        taken, policy, warnings, now = inputs.gather(sources, say)
        terminal.warn(warnings)
        # To ask for it is to approve it.
        planned = msgspec.structs.replace(
            planner.plan_request(taken, policy, now, pod, to), mode="auto"
        )
    namespace, made = pod.partition("/")[0], list[Move]()

    async def run() -> int:
        async with connect(kubeconfig, context) as api:
            if problem := await probe(api, namespace):
                raise UserError(
                    f"A move needs the running service, but {problem}. Nothing was changed."
                )
            body = manifest(planned, policy.steering)
            made.append(msgspec.convert(await api.create(kinds.MOVE.path(namespace), body), Move))
            route = f"{planned.origin} -> {planned.target}, by the method {planned.method}"
            print(terminal.printable(f"Move {made[0].key}: {pod} {route}"), flush=True)
            return await _follow(api, made[0])

    try:
        raise Exit(asyncio.run(run()))
    except KeyboardInterrupt:
        undo = made and f"kubectl delete move -n {namespace} {made[0].metadata.name}"
        said = f"The service goes on with the move. To call it off, run: {undo}"
        print(f"\n{said if made else 'Nothing was changed.'}", file=sys.stderr)
        raise Exit(_INTERRUPTED) from None


async def _follow(api: "Api", made: "Move") -> int:
    """Prints each change to a Move until it ends, and returns the exit status."""
    from rescheduler.moves.lookups import live_move
    from rescheduler.report.terminal import printable

    last = ""
    while (current := await live_move(api, made.namespace, made.metadata.name)) is not None:
        words = filter(None, (_DOING.get(current.phase), current.status.message))
        if (line := f"{current.phase}: {', as '.join(words)}") != last:
            print(printable(last := line), flush=True)
        if not current.open:
            return 0 if current.phase == "Succeeded" else _NOT_MOVED
        await asyncio.sleep(_LOOK_AGAIN)
    print("The Move was deleted.")
    return _NOT_MOVED
