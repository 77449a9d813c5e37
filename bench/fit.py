"""Our fit against the real kube-scheduler: `python -m bench.fit`."""

import argparse
import asyncio
import itertools
import sys
from collections import Counter

from bench.floors import conclude, held
from rescheduler.sandbox import Sandbox
from tests.kit.differential.clusters import Cluster
from tests.kit.differential.tally import Tally, described
from tests.kit.differential.trial import trial


async def collect(wanted, first_seed):
    verdicts = []
    async with Sandbox() as box:
        for seed in itertools.count(first_seed):
            found = await trial(box, Cluster(seed))
            verdicts += found
            tally = Tally(found)
            progress = f"{len(tally.unsafe)} unsafe, {len(tally.cautious)} cautious"
            print(f"seed {seed}: {progress}; {len(verdicts)} verdicts so far", file=sys.stderr)
            if len(verdicts) >= wanted:
                break
            await box.reset()
    return verdicts


def report(tally):
    print(f"{'constraint':40}{'verdicts':>10}{'fits':>8}{'unsafe':>8}{'cautious':>10}")
    for tag, part in tally.by_constraint().items():
        counts = map(len, (part.verdicts, part.fits, part.unsafe, part.cautious))
        print("{:40}{:>10}{:>8}{:>8}{:>10}".format(tag, *counts))
    print(f"\n{'our objection':40}{'verdicts':>10}{'cautious':>10}")
    cautious = Counter(each.objection for each in tally.cautious)
    for objection, count in tally.objections.most_common():
        print(f"{objection:40}{count:>10}{cautious[objection]:>10}")
    print(f"\nverdicts: {len(tally.verdicts)}")
    for what, some in (
        ("the scheduler says it fits", tally.fits),
        ("unsafe (we say it fits, the scheduler does not)", tally.unsafe),
        ("cautious (the scheduler says it fits, we do not)", tally.cautious),
    ):
        print(f"{what}: {len(some)} ({tally.share(some):.2%})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--verdicts", type=int, default=10_000, help="at least so many")
    parser.add_argument("--seed", type=int, default=0, help="of the first cluster")
    parser.add_argument("--list", action="store_true", help="list the cautious verdicts too")
    options = parser.parse_args()
    tally = Tally(asyncio.run(collect(options.verdicts, options.seed)))
    if listed := tally.unsafe + (tally.cautious if options.list else []):
        print(described(listed), end="\n\n")
    report(tally)
    cautious = tally.share(tally.cautious)
    conclude(
        [
            held("unsafe verdicts", len(tally.unsafe), ceiling=0),
            held("cautious verdicts", cautious, ceiling=0.01, goal=0, form=".2%"),
        ]
    )


if __name__ == "__main__":
    main()
