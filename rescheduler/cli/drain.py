"""The command `rescheduler drain`."""

import asyncio
import math
import shlex
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Exit, Option

from rescheduler.cli.options import Context, Kubeconfig
from rescheduler.config.values import Duration
from rescheduler.errors import UserError

if TYPE_CHECKING:
    from rescheduler.cluster.store.snapshot import Snapshot
    from rescheduler.config.policy import Policy
    from rescheduler.kube.client import Api
    from rescheduler.kube.informers import InformerCache
    from rescheduler.planner import Drain

_PODS_LEFT, _INTERRUPTED = 3, 130
_LOOK_AGAIN = 0.5


def drain(
    nodes: Annotated[list[str] | None, Argument(metavar="[NODE]...")] = None,
    selector: Annotated[
        list[str] | None,
        Option("--selector", "-l", metavar="SELECTOR", help="The nodes with these labels."),
    ] = None,
    undo: Annotated[bool, Option("--undo", help="End the drain, and lift its cordon.")] = False,
    timeout: Annotated[
        str, Option(metavar="DURATION", help="Stop waiting after so long. The drain goes on.")
    ] = "",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Empty nodes with no gap in service. It exits with 3 if any pod is left."""
    from rescheduler.cluster.node_query import find_nodes
    from rescheduler.kube.client import connect
    from rescheduler.moves.drain import mark
    from rescheduler.moves.lookups import all_nodes

    if not nodes and not selector:
        raise BadParameter("name the nodes to drain, or give --selector")
    try:
        patience = Duration.parse(timeout) if timeout else 0
    except ValueError as error:
        raise BadParameter(str(error), param_hint="--timeout") from None
    marked: list[str] = []

    async def run() -> int:
        async with connect(kubeconfig, context) as api:
            known = await all_nodes(api)
            names = find_nodes(known, nodes or (), selector or ())
            if undo:
                await mark(api, map(known.__getitem__, names), drain=False)
                print(f"No longer drained: {', '.join(names)}. Moves under way will end.")
                return 0
            policy = await _checked_service(api)
            async with _watching(api) as informers:
                deadline = time.monotonic() + (patience or math.inf)
                await _require_fit(informers, policy, names, deadline)
                marked.extend(names)
                await mark(api, map(known.__getitem__, names), drain=True)
                return await _show(informers, policy, names, deadline - time.monotonic())

    try:
        raise Exit(asyncio.run(run()))
    except KeyboardInterrupt:
        print(f"\n{_how_to_go_on(marked)}" if marked else "\nNothing was changed.", file=sys.stderr)
        raise Exit(_INTERRUPTED) from None


def _how_to_go_on(names: list[str]) -> str:
    command = shlex.join(["rescheduler", "drain", *names])
    return (
        f"The service goes on with the drain. To follow it, run: {command}\n"
        f"To end it, run: {command} --undo"
    )


async def _checked_service(api: "Api") -> "Policy":
    """Returns the service's config, or raises if it would move no pod."""
    from rescheduler.config.policy import Policy
    from rescheduler.kube import installed
    from rescheduler.webhook.registration import probe_scope

    namespace = await installed.find_namespace(api)
    policy = await installed.installed_policy(api, namespace) or Policy()
    if problem := await probe_scope(api, policy):
        raise UserError(f"A drain needs the running service, but {problem}. Nothing was changed.")
    if policy.mode == "observe":
        raise UserError("The mode is observe, so no pod would move. Nothing was changed.")
    return installed.sparing(policy, namespace)


@asynccontextmanager
async def _watching(api: "Api") -> AsyncIterator["InformerCache"]:
    from rescheduler.kube.informers import InformerCache

    informers = InformerCache(api)
    watching = asyncio.create_task(informers.run())
    try:
        await informers.first_sync()
        yield informers
    finally:
        watching.cancel()
        await asyncio.wait([watching])


async def _require_fit(
    informers: "InformerCache", policy: "Policy", names: list[str], deadline: float
) -> None:
    """Prints what the drain will do, or raises if it cannot be done.

    Where the room that it needs may be on a node that is still starting, it waits for that node.
    """
    from rescheduler.report import plan_tables, terminal

    with terminal.progress() as say:
        say("Planning (a first run also compiles)")
        while True:
            drain = _planned(informers.snapshot(), policy, names)
            awaits = any(each.code == "node-starting" for each in drain.left)
            if not awaits or time.monotonic() > deadline:
                break
            say("Waiting for a new node to start")
            await asyncio.sleep(_LOOK_AGAIN)
    lines = plan_tables.drain_lines(drain, terminal.console().width)
    if not drain.movable_fit:
        raise UserError("\n".join([*lines, "Add nodes, or drain fewer. Nothing was changed."]))
    print(*lines, sep="\n", flush=True)


def _planned(snapshot: "Snapshot", policy: "Policy", names: list[str]) -> "Drain":
    from rescheduler import planner

    if snapshot.paused:
        raise UserError(f"No pod moves while {snapshot.paused}. Nothing was changed.")
    history, drained = planner.History(snapshot.moves.values()), planner.as_drained(snapshot, names)
    plan = planner.plan(drained, policy, history, time.time(), only_drain=True)
    assert plan.drain is not None
    return plan.drain


async def _show(
    informers: "InformerCache", policy: "Policy", names: list[str], patience: float
) -> int:
    """Prints each move's start and end, and last what is left. Returns the exit status."""
    from rescheduler.moves.drain import follow
    from rescheduler.report import plan_tables, terminal

    said = {"Proposed": "awaits approval", "Replacing": "is moving", "Landing": "is moving"}
    printed = set[tuple[str, str]]()
    ended: dict[str, str] = {}
    async for changed, remaining, left, undone in follow(informers, policy, names, patience):
        for name in undone.keys() - ended.keys():
            print(f"The drain of {name} has ended (undone): {undone[name]}.", flush=True)
        ended = undone
        draining = [name for name in names if name not in ended]
        for move in changed:
            state = said.get(move.phase) if move.open else f"{move.phase}: {move.status.message}"
            if state and (move.key, state) not in printed:
                printed.add((move.key, state))
                route = f"{move.namespace}/{move.spec.pod} {move.spec.origin} -> {move.spec.target}"
                print(terminal.printable(f"[{remaining} to go] {route} {state}"), flush=True)
        if left:
            print(f"Left on {', '.join(draining)}:")
            print(*plan_tables.left_lines(left, terminal.console().width), sep="\n")
            print("`kubectl drain` evicts what is left. The nodes stay cordoned.")
            print(_how_to_go_on(draining))
            return _PODS_LEFT
    if draining:
        print(f"Drained, and still cordoned: {', '.join(draining)}.")
    return _PODS_LEFT if ended else 0
