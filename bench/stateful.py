"""Which members of real charts' StatefulSets can move, and whether `plan --lose` foretells a loss.

    python -m bench.stateful FOLDER

The folder has a file NAME.yaml for each chart, from `helm template NAME CHART --namespace NAME`.
No container runs, so no member has a leader's label.
"""

import argparse
import asyncio
import time
from collections import Counter
from pathlib import Path

from bench.floors import conclude, held
from rescheduler.cluster import kinds, well_known
from rescheduler.errors import UserError
from rescheduler.kube.informers import read_once
from rescheduler.planner import loss_of, plan_request
from rescheduler.sandbox import Sandbox, objects, until
from tests.kit import storage
from tests.kit.groups import ALLOWED
from tests.kit.phrases import manifest
from tests.kit.planning import policy

ZONES, NODES, VOLUMES = "abc", 4, 40
# Long enough for every pod to be older than minPodAge.
LATER = 3600
# The seconds without a change after which the controllers are taken to be done.
QUIET = 8


def bare_cluster():
    """Nodes, and zonal volumes that the scheduler binds as it places each pod."""
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    zonal = manifest(kinds.STORAGE_CLASS, "zonal", provisioner="kubernetes.io/no-provisioner")
    zonal["metadata"]["annotations"] = default
    yield zonal | {"volumeBindingMode": "WaitForFirstConsumer"}
    for zone in ZONES:
        yield from (objects.node(f"{zone}{i}", 16, "64Gi", zone=zone) for i in range(NODES))
        for i in range(VOLUMES):
            volume = storage.volume(
                f"{zone}-{i}",
                driver=None,
                nfs={"server": "files.example.com", "path": "/"},
                storageClassName="zonal",
                nodeAffinity=storage.reachable_from(well_known.ZONE, [zone]),
            )
            volume["spec"]["capacity"] = {"storage": "1Ti"}
            yield volume


async def install(box, files):
    await box.add(list(bare_cluster()), [objects.namespace(each.stem) for each in files])
    for each in files:
        await box.kubectl("apply", "--server-side", "--namespace", each.stem, "-f", each)

    async def ready():
        sets = (await box.api.get(kinds.STATEFUL_SET.path()))["items"]
        return all(x["status"].get("readyReplicas") == x["spec"]["replicas"] for x in sets)

    await until(ready, 300, "every member to be Ready")
    return await at_rest(box)


async def at_rest(box):
    last, taken = None, await read_once(box.api)
    while last != (last := running(taken.pods.values())):
        await asyncio.sleep(QUIET)
        taken = await read_once(box.api)
    return taken


def running(pods):
    return Counter(x.owner_key for x in pods if x.serving and not x.owner_traits.per_node)


def movable_share(taken):
    members = [pod for pod in taken.pods.values() if pod.owner_traits.stable_names]
    sizes, free = running(members), Counter()
    members = [pod for pod in members if sizes[pod.owner_key] > 1]
    for pod in members:
        try:
            plan_request(taken, policy(**ALLOWED), time.time() + LATER, pod.key)
            free[pod.owner_key] += 1
        except UserError as error:
            print(f"  {error}")
    for key, size in sorted(sizes.items()):
        print(f"{key}: {free[key]} of {size} can move")
    return free.total() / len(members)


async def misjudged(box, taken, zone):
    """Counts the owners that end with another number of pods than `plan --lose` says."""
    names = [name for name in taken.nodes if name.startswith(zone)]
    stranded = {each.pod for each in loss_of(taken, names, time.time()).stranded}
    foretold = running(pod for pod in taken.pods.values() if pod.key not in stranded)
    await box.kubectl("delete", "node", *names)
    # As the garbage collector of pods would, after a minute.
    for name in names:
        await box.kubectl(
            "delete", "pods", "-A", "--force", f"--field-selector=spec.nodeName={name}"
        )
    found = running((await at_rest(box)).pods.values())
    wrong = [key for key in foretold | found if foretold[key] != found[key]]
    lost = sum(pod.node in names for pod in taken.pods.values())
    print(f"Zone {zone}: {lost} pods lost, {len(stranded)} said to be stranded, wrong for {wrong}")
    return len(wrong)


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    if not (files := sorted(parser.parse_args().folder.glob("*.yaml"))):
        parser.error("the folder has no .yaml file")
    wrong = 0
    for zone in ZONES:
        async with Sandbox() as box:
            taken = await install(box, files)
            if zone == ZONES[0]:
                share = movable_share(taken)
            wrong += await misjudged(box, taken, zone)
    conclude(
        [
            held("share of the members that can move", share, floor=0.9),
            held("owners of which --lose was wrong", wrong, ceiling=0),
        ]
    )


if __name__ == "__main__":
    asyncio.run(main())
