"""Slices add up to profiles, and are stored within a ConfigMap."""

import random

import pytest

from rescheduler.cluster.records.profiles import PARTS, UNKNOWN, family
from rescheduler.telemetry.slices import Slice, packed, profiles_of, table, unpacked

WEEK = range(160_000, 160_000 + 7 * PARTS)


def week(seed, names):
    rng = random.Random(seed)

    def some(most):
        return {
            name: rng.uniform(0, most) * size for name, size in names.items() if rng.random() < 0.9
        }

    return {n: Slice(table(some(100), some(200))) for n in WEEK}


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        ("web-7f9b8c6d5-x2k4p", "web-xxxxxxxxxx-xxxxx"),
        ("node-exporter-x2k4p", "node-exporter-xxxxx"),
        ("db-0", "db-0"),
        ("kube-proxy", "kube-proxy"),
        ("a" * 58 + "x2k4p", "a" * 58 + "xxxxx"),
    ],
)
def test_a_family_blanks_only_what_is_generated(pod, expected):
    assert family(pod) == expected


def test_a_pod_counts_at_its_highest_and_a_node_for_what_recurs():
    def day(use):
        found = table({"a": use} if use else {}, {})
        return Slice(found, found, found)

    def first_part(*uses):
        made = profiles_of({n * PARTS: day(use) for n, use in enumerate(uses)})
        return [each["a"][0] if each else UNKNOWN for each in (made.pods, made.system, made.jobs)]

    assert first_part(100, 900, 200) == [900, 200, 200]
    assert first_part(0, 900, 0) == [900, UNKNOWN, UNKNOWN]
    assert first_part(900) == [900, 900, UNKNOWN]


@pytest.mark.parametrize("seed", range(3))
def test_stored_slices_give_the_same_profiles_as_each_one_expires(seed):
    slices = week(seed, {f"shop/app{n}": n for n in range(20)})
    text, left_out = packed(slices)
    restored = unpacked(text)
    for first in WEEK[::5]:
        mine, theirs = (
            profiles_of({n: x[n] for n in WEEK if n >= first}) for x in (slices, restored)
        )
        assert (mine, left_out) == (theirs, 0)


def test_the_lightest_are_left_out_of_a_full_config_map():
    slices = week(0, {f"shop/app{n}": 1 + n / 100 for n in range(12_000)})
    text, left_out = packed(slices)
    kept = profiles_of(unpacked(text)).pods
    assert len(text) < 2**20 and len(kept) + left_out == 12_000 and len(kept) > 6000
    assert "shop/app11999" in kept and "shop/app0" not in kept


@pytest.mark.parametrize("text", ["spoilt", "AAAA", packed({})[0][:-8]])
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match=r"."):
        unpacked(text)


def test_what_was_first_stored_as_profiles_v1_still_opens():
    stored = (
        "eJyrVspLzE0tVrKKVirOyC/QT0nSNVCK1VEqzslMBglXKxmaGQABUIGRqYGO"
        "mQlQDixiDBSxNDDQMTaKra0FANTNEvg="
    )
    [(name, found)] = profiles_of(unpacked(stored)).pods.items()
    assert (name, found.tolist()) == ("shop/db-0", [250, -1, -1, 900, -1, -1, -1, -1, 64])
