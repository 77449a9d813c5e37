"""Where opted-in new pods land in a large cluster: `python -m bench.new_pods`."""

import argparse
import asyncio
import random
import time
from collections import Counter
from typing import NamedTuple

from bench.floors import conclude, held
from bench.live import evictions
from rescheduler.cluster import kinds, well_known
from rescheduler.sandbox import Sandbox
from rescheduler.sandbox.objects import deployment, node
from rescheduler.sandbox.service import Service, configure
from tests.kit.cases import PIN
from tests.kit.new_pods import STEERED, UNMOVED, foreseen, gated, roll_out
from tests.kit.service import edit, eventually, flow, held_pods, quick, reaches, settled, tune

BURST = 100


class Trial(NamedTuple):
    share_beside: float
    evictions: float
    left_gated: int


async def trial(service, title, servers):
    box, evicted = service.box, await evictions(service.box)
    beside = 0
    for client, home in servers.items():
        [pod] = await roll_out(box, client)
        beside += pod["spec"]["nodeName"] == home
    began, app = time.monotonic(), next(iter(servers))
    await edit(box, kinds.DEPLOYMENT, app, {"spec": {"replicas": BURST}})
    pods = await settled(box, app, BURST)
    seconds = time.monotonic() - began
    counts = Counter(pod["spec"]["nodeName"] for pod in pods)
    found = Trial(beside / len(servers), await evictions(box) - evicted, len(await held_pods(box)))
    cells = (
        title,
        f"{beside} of {len(servers)}",
        f"{found.evictions:.0f}",
        sum(well_known.PREFERRED in pod["metadata"].get("annotations", {}) for pod in pods),
        max(counts.values()),
        found.left_gated,
        f"{seconds:.1f} s",
    )
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    await edit(box, kinds.DEPLOYMENT, app, {"spec": {"replicas": 1}})
    await settled(box, app, 1)
    return found


async def measure(nodes, pairs):
    names = [f"node-{i:04}" for i in range(nodes)]
    drawn = random.Random(0).sample(names, 2 * pairs)
    servers = {f"client-{i}": drawn[i] for i in range(pairs)}
    print("| Steering | Beside its server | Evictions | Burst: steered | Most on a node ", end="")
    print("| Left gated | All Ready |\n" + "|---" * 7 + "|")
    async with Sandbox(prometheus=True) as box:
        await box.install()
        await box.add(map(node, names))
        await box.add(
            [deployment(f"server-{i}", [drawn[i]], annotations=PIN) for i in range(pairs)],
            [deployment(f"client-{i}", [drawn[pairs + i]]) for i in range(pairs)],
        )
        await box.prometheus.load(flow(f"client-{i}", f"server-{i}", 50e6) for i in range(pairs))
        config = UNMOVED | {"interval": "10s", "prometheus": {"url": box.prometheus.url}}
        await configure(box, quick(**config))
        async with Service(box) as service:
            await reaches(service, "cross_node_bytes_per_second", lambda rate: rate > 0)
            await trial(service, "not opted in", servers)
            await box.add(STEERED)
            await eventually(lambda: gated(box))
            nominated = await trial(service, "`nominated`", servers)
            await tune(service, **config, steering="preferred")
            await eventually(lambda: foreseen(box, "client-0", servers["client-0"]))
            preferred = await trial(service, "`preferred`", servers)
    return [
        held("nominated: beside its server", nominated.share_beside, floor=1, form=".0%"),
        held(
            "preferred: beside its server", preferred.share_beside, floor=0.25, goal=1, form=".0%"
        ),
        held("evictions", nominated.evictions + preferred.evictions, ceiling=0),
        held("pods left gated", nominated.left_gated + preferred.left_gated, ceiling=0),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=500)
    parser.add_argument("--pairs", type=int, default=20, help="of a client and its server")
    options = parser.parse_args()
    conclude(asyncio.run(measure(options.nodes, options.pairs)))


if __name__ == "__main__":
    main()
