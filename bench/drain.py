"""Replaces every node of a cluster on the sandbox, one at a time, in three ways.

As in a managed upgrade, all old nodes are cordoned first. Then each gets a twin, is drained and is
deleted, and the next follows once all pods serve. What `rescheduler drain` leaves, kubectl evicts.
The run fails if a workload that can surge goes dark, a pod moves twice, a drain hangs, or ours
takes over four times as long as kubectl's.

    python -m bench.drain DUMP.json [--ways kubectl assisted ours] [--config YAML]
"""

import argparse
import asyncio
import contextlib
import re
import sys
import time
from collections import Counter
from pathlib import Path

import yaml

from bench.outages import Outages, workload_of
from bench.restored import restored
from rescheduler.cluster import kinds, well_known
from rescheduler.errors import UserError
from rescheduler.sandbox import Sandbox, until
from rescheduler.sandbox.observer import serving
from rescheduler.sandbox.service import Service, configure
from tests.kit.command import command
from tests.kit.service import steering_works

WAYS = ("kubectl", "assisted", "ours")
# Seconds from a pod's binding until it is Ready, and until a drain is taken to hang.
START, HANGS_AFTER = 2, 180
# Our drain may take this many times as long as kubectl's.
SLOWEST = 4
# `allow.emptyDir` says to us what `--delete-emptydir-data` says to kubectl.
CONFIG = {"moves": {"soak": "500ms", "probation": "1s"}, "allow": {"emptyDir": "always"}}


def twin(node):
    name = f"new-{node['metadata']['name']}"
    labels = node["metadata"]["labels"] | {well_known.HOSTNAME: name}
    return node | {"metadata": {"name": name, "labels": labels}}


def can_surge(objects):
    """The workloads that allow two copies of a pod, by their manifests: rolling Deployments."""
    rolling = {
        each["metadata"]["uid"]
        for each in objects
        if each["kind"] == "Deployment"
        and each["spec"].get("strategy", {}).get("type") != "Recreate"
    }
    return {
        f"{metadata['namespace']}/{metadata['name']}"
        for metadata in (each["metadata"] for each in objects)
        if any(owner["uid"] in rolling for owner in metadata.get("ownerReferences", ()))
    }


async def kubectl_drain(box, name):
    """Returns whether it ended. If not, the pods are deleted, as an upgrade would in the end."""
    drain = ("drain", name, "--ignore-daemonsets", "--delete-emptydir-data")
    try:
        await box.kubectl(*drain, f"--timeout={HANGS_AFTER}s")
    except UserError as error:
        print(f"  kubectl drain {name}: {str(error).splitlines()[-1]}", flush=True)
        await box.kubectl(*drain, "--disable-eviction")
        return False
    return True


async def our_drain(box, name, left):
    """Returns whether it ended by itself, and counts in `left` why it leaves each pod."""
    began = time.monotonic()
    flags = ("--kubeconfig", box.kubeconfig, f"--timeout={HANGS_AFTER}s")
    status, *said = await command("drain", name, *flags)
    if status not in (0, 3):
        sys.exit(f"rescheduler drain {name} exited with {status}: {said}")
    left.update(re.findall(r"\(([a-z-]+)\):", said[0].partition("Left on")[2]))
    return time.monotonic() - began < HANGS_AFTER


async def replace_nodes(way, objects, config):
    """Prints what one way costs, and returns its seconds and whether it did no harm."""
    nodes = [each for each in objects if each["kind"] == "Node"]
    replicas = Counter(workload_of(each) for each in objects if each["kind"] == "Pod")
    hung, left, moves = 0, Counter(), []
    async with Sandbox() as box, contextlib.AsyncExitStack() as stack:

        async def all_serve():
            pods = await box.pods()
            return Counter(map(workload_of, pods)) >= replicas and all(map(serving, pods))

        await box.install()
        await box.add(objects)
        await until(all_serve, 180, "all pods to serve")
        if way != "kubectl":
            await configure(box, config | {"drain": {"assist": way == "assisted"}})
            service = await stack.enter_async_context(Service(box))
            await steering_works(box)
            await until(lambda: service.metric("cycles_total"), 300, "the first cycle")
        box.kubelet.start_delay = START
        outages = await stack.enter_async_context(Outages(box.api, replicas))
        began = time.monotonic()
        await box.kubectl("cordon", *(each["metadata"]["name"] for each in nodes))
        for node in nodes:
            name = node["metadata"]["name"]
            await box.add(twin(node))
            ended = way != "ours" or await our_drain(box, name, left)
            hung += not (await kubectl_drain(box, name) and ended)
            await box.api.delete(kinds.NODE.path(name=name))
            with contextlib.suppress(TimeoutError):
                await until(all_serve, 4 * START)
        await until(all_serve, 60, "all pods to serve again")
        seconds, dark = time.monotonic() - began, outages.dark
        if way != "kubectl":
            moves = await service.moves()

    surging = can_surge(objects)
    evictions = outages.evictions
    print(
        f"{way}: {evictions.total()} evictions of {replicas.total()} pods in {seconds:.0f} s; "
        f"{len(dark)} workloads dark for {dark.total():.0f} s in all, {len(surging & set(dark))} "
        f"of them among the {len(surging)} that can surge; {hung} drains hung",
        f"  dark: {', '.join(f'{name} {each:.1f}' for name, each in sorted(dark.items()))}",
        f"  evicted more than once: {dict(evictions - replicas)}",
        f"  Moves: {dict(Counter((m.spec.trigger, m.spec.method, m.phase) for m in moves))}",
        *(f"    {m.key}: {m.status.message}" for m in moves if m.phase != "Succeeded"),
        f"  left to kubectl, by reason: {dict(left)}",
        sep="\n",
        flush=True,
    )
    return seconds, way == "kubectl" or not (hung or evictions - replicas or surging & set(dark))


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dump", type=Path)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--config", type=yaml.safe_load, default={})
    arguments = parser.parse_args()
    objects, config = restored(arguments.dump), CONFIG | arguments.config
    seconds, failures = {}, []
    for way in arguments.ways:
        seconds[way], harmless = await replace_nodes(way, objects, config)
        failures += [] if harmless else [f"The way '{way}' did harm."]
    if {"ours", "kubectl"} <= seconds.keys():
        ratio = seconds["ours"] / seconds["kubectl"]
        print(f"Our drain takes {ratio:.1f} times as long as kubectl's.")
        failures += [f"That is over {SLOWEST} times."] if ratio > SLOWEST else []
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    asyncio.run(main())
