"""Says which nodes are hot and when: by the profiles, and at this moment."""

from collections.abc import Iterator

import numpy as np

from rescheduler.cluster.records.profiles import MEMORY_PEAK, PART, PARTS, UNKNOWN, hours_of
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.model import Model
from rescheduler.planner.output.result import Heat, HotSpell, NodeLoad, Totals


def use_shares(model: Model) -> Array:
    """Returns [W, N]: the share of each node that is in use, as the model is now."""
    shares = model.arrays.used * model.daily.widened(model.arrays.per_unit)
    return np.asarray(shares.round(4))


def _hot_parts(model: Model) -> Array:
    """Returns [PARTS, N] bool. A node that has stalled is hot from that use on."""
    daily, used = model.daily, model.arrays.used[:PARTS]
    stalls = (daily.stalls[:PARTS] != UNKNOWN) & (used >= 0.95 * daily.stalls[:PARTS])
    hot = (use_shares(model)[:PARTS] > model.policy.load.hot) | stalls
    return np.asarray(hot & daily.covered[:, None])


def node_use(model: Model) -> tuple[list[list[float | None] | None], list[float | None]]:
    """Returns each node's use of CPU in each part of the day, and the peak of its memory."""
    if not model.daily.known:
        return [None] * len(model.nodes), [None] * len(model.nodes)
    shares = use_shares(model)
    cpu = shares[:PARTS].astype(object)
    cpu[~model.daily.covered] = None
    return cpu.T.tolist(), shares[MEMORY_PEAK].tolist()


def hot_hours(model: Model) -> Array:
    """Returns [N]: each node's hot hours in a day of the profiles."""
    if not model.daily.known:
        return np.zeros(len(model.nodes), int)
    return np.asarray(_hot_parts(model).sum(axis=0) * (PART // 3600))


def heat(model: Model, before: Totals, after: Totals) -> Heat | None:
    """Sums up the heat of a plan, or returns None if no use is known."""
    daily, hot = model.daily, model.policy.load.hot
    if not daily.known:
        return None
    pods = model.arrays.pods.copy()
    pods["node"] = pods["home"]
    seen, expected = daily.on_nodes(
        pods, np.column_stack([daily.now[:, 0].clip(0), daily.expected])
    )
    level = hot * daily.offers[0]
    spells = [
        spell
        for old, new in zip(before.nodes, after.nodes, strict=True)
        if old.hot_hours or new.hot_hours or max(old.memory_use or 0, new.memory_use or 0) > hot
        for spell in _spells(old, new, hot)
    ]
    reads_now = bool(model.index.snapshot.usage)
    return Heat(
        hot=float(hot),
        days=list(model.index.snapshot.profiles.days),
        expected_hot_nodes=int((expected + daily.background[daily.part] > level).sum()),
        hot_nodes=int((seen + daily.system[daily.part] > level).sum()) if reads_now else None,
        spells=sorted(spells, key=lambda each: -max(each.before, each.after)),
    )


def _spells(old: NodeLoad, new: NodeLoad, hot: float) -> Iterator[HotSpell]:
    """Yields a node's hottest run of hours, and its memory if that is hot."""
    if old.cpu_use and new.cpu_use and (old.hot_hours or new.hot_hours):
        before, after = (np.array([x or 0 for x in each]) for each in (old.cpu_use, new.cpu_use))
        shares = before if old.hot_hours else after
        # Only a stall makes a node hot below `hot`.
        in_spell = (shares > hot) | (shares == shares.max())
        first, count = int(shares.argmax()), 1
        while count < PARTS and in_spell[first - 1]:
            first, count = (first - 1) % PARTS, count + 1
        while count < PARTS and in_spell[(first + count) % PARTS]:
            count += 1
        parts = np.arange(first, first + count) % PARTS
        peaks = float(before[parts].max()), float(after[parts].max())
        when = hours_of(first, count)
        yield HotSpell(old.node, "cpu" if shares.max() > hot else "stalls", when, *peaks)
    if old.memory_use and new.memory_use is not None and max(old.memory_use, new.memory_use) > hot:
        yield HotSpell(old.node, "memory", "at its peak", old.memory_use, new.memory_use)


def cooling(model: Model, p: int, origin: int) -> str:
    """Words what a move that has just been made does for its origin, reading on from "it"."""
    arrays, c = model.arrays, model.class_index(p)
    per_unit = model.daily.widened(arrays.per_unit)[:, origin]
    use, used = arrays.uses[c].astype(float), arrays.used[:, origin].astype(float)
    over = used - arrays.warm[:, origin]
    k = int(
        (arrays.heat_prices * per_unit * ((over + use).clip(0) ** 2 - over.clip(0) ** 2)).argmax()
    )
    fall = f"from {(used[k] + use[k]) * per_unit[k]:.0%} to {used[k] * per_unit[k]:.0%}"
    what = "of its memory" if k == MEMORY_PEAK else f"of its CPU ({hours_of(k, 1)})"
    return f"cools {model.nodes[origin]} {fall} {what}"
