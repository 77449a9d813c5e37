"""A copy stays what the dict was, whatever happens to the dict later."""

import random

import pytest

from rescheduler.cluster.copies import Copies

KEYS = [str(n) for n in range(400)]


@pytest.mark.parametrize("seed", range(5))
def test_each_copy_reads_like_a_whole_one(seed):
    rng, live = random.Random(seed), dict.fromkeys(KEYS[:300], 0)
    copies, taken = Copies(live, large=100), []
    for _ in range(60):
        for key in rng.choices(KEYS[285:315], k=rng.randrange(8)):
            if key in live and rng.random() < 0.5:
                del live[key]
            else:
                live[key] = rng.randrange(3)
            copies.changed(key)
        taken.append((copies.take(), live.copy()))
        assert copies.take() is taken[-1][0]
    assert 1 < sum(isinstance(copy, dict) for copy, _ in taken) < len(taken) / 2
    for copy, whole in taken:
        assert len(copy) == len(whole) and dict(copy) == whole
        assert sorted(copy.items()) == sorted(whole.items())
        assert sorted(copy.values()) == sorted(whole.values())
        assert [(key in copy, copy.get(key, "absent")) for key in KEYS] == [
            (key in whole, whole.get(key, "absent")) for key in KEYS
        ]
