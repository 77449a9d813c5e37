"""Our fit against the real scheduler. `python -m bench.fit` runs many more seeds."""

import pytest

from tests.kit.differential.clusters import Cluster
from tests.kit.differential.corners import Corners
from tests.kit.differential.release import Release
from tests.kit.differential.tally import Tally, described
from tests.kit.differential.trial import trial

pytestmark = pytest.mark.slow


async def test_we_agree_with_the_scheduler_on_a_random_cluster(box):
    tally = Tally(await trial(box, Cluster(seed=1)))
    assert not tally.unsafe, described(tally.unsafe)
    # The bench holds this under 1%. One pod that we cannot judge is 4% of a single cluster.
    assert tally.share(tally.cautious) < 0.02, described(tally.cautious)
    assert 0.2 < tally.share(tally.fits) < 0.8, "Agreement means little if one answer prevails."


async def test_we_agree_exactly_on_the_corner_cases(box):
    tally = Tally(await trial(box, corners := Corners(await Release.of(box.api))))
    assert not tally.unsafe + tally.cautious, described(tally.unsafe + tally.cautious)
    refused = {each.workload for each in tally.verdicts if not each.scheduled}
    assert len(refused) == len(corners.newcomers + corners.movers), "Each case bars some node."
