"""Finds what differs between two snapshots, and which pods that affects."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from rescheduler.cluster.owners import OWNERS
from rescheduler.cluster.records.controllers import key_of
from rescheduler.cluster.store.snapshot import Snapshot

_K = TypeVar("_K")
_V = TypeVar("_V")


def changed(old: Mapping[_K, _V], new: Mapping[_K, _V]) -> list[_K]:
    """Returns the keys that were added, removed or given another record.

    A record that has not changed is the same object, so only identities are compared.
    """
    if old is new:
        return []
    before = old.get
    keys = [key for key, value in new.items() if before(key) is not value]
    if len(old) + sum(key not in old for key in keys) > len(new):
        keys += [key for key in old if key not in new]
    return keys


def touched(old: Snapshot, new: Snapshot) -> set[str]:
    """Returns the keys of the owners and workloads whose pods must be grouped and judged anew."""
    if changed(old.limit_ranges, new.limit_ranges) or changed(
        old.runtime_classes, new.runtime_classes
    ):
        return {*old.pods_by_owner, *new.pods_by_owner}
    return {
        *changed(old.pods_by_owner, new.pods_by_owner),
        *_by_controllers(old, new),
        *_by_nodes(old, new),
        *_by_usage(old, new),
    }


def _by_controllers(old: Snapshot, new: Snapshot) -> Iterator[str]:
    for key in changed(old.vpas, new.vpas):
        yield from (vpa.target for vpa in (old.vpas.get(key), new.vpas.get(key)) if vpa)
    for kind in OWNERS:
        before, after = old.owners(kind), new.owners(kind)
        for key in changed(before, after):
            for each in filter(None, (before.get(key), after.get(key))):
                yield f"{each.namespace}/{each.kind}/{each.name}"
                if each.owner:
                    yield key_of(each.namespace, each.owner)


def _by_nodes(old: Snapshot, new: Snapshot) -> Iterator[str]:
    names = {
        name
        for name in changed(old.nodes, new.nodes)
        if name not in old.nodes
        or name not in new.nodes
        or old.nodes[name].leaving != new.nodes[name].leaving
    }
    for pod in new.pods.values() if names else ():
        if pod.node in names or pod.nominated in names:
            yield pod.owner_key


def _by_usage(old: Snapshot, new: Snapshot) -> Iterator[str]:
    for namespace, name in changed(old.usage, new.usage):
        if pod := new.pods.get(f"{namespace}/{name}"):
            yield pod.owner_key
