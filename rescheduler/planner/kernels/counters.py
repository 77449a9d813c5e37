"""Counts of pods by domain, each a small hash table that is kept current as pods are placed."""

from typing import Any

from rescheduler.planner.kernels.arrays import NOWHERE, Array, Arrays, unsigned, whole
from rescheduler.runtime.jit import inner

# It is odd, so that domains below a table's size all have places of their own.
_SCATTER = 0x9E3779B1
_MIX = unsigned(0x9E3779B97F4A7C15)


@inner
def mixed(hashed: int, value: int) -> int:
    """Returns a hash of an earlier hash and one more value."""
    product = (unsigned(hashed) ^ unsigned(value)) * _MIX
    return whole(product ^ product >> unsigned(29))


@inner
def _place_of(cells: Array, counter: Any, d: int) -> int:
    first = counter["first_cell"]
    mask = counter["mask"]
    i = d * _SCATTER & mask
    while True:
        found = cells[unsigned(first + i)]["domain"]
        if found == d or found == NOWHERE:  # noqa: SIM109
            return whole(first + i)
        i = i + 1 & mask


@inner
def cell_of(m: Arrays, counter: Any, d: int) -> Any:
    """Returns the cell of domain `d`, or else an empty one, whose counts are all 0."""
    return m.cells[unsigned(_place_of(m.cells, counter, whole(d)))]


@inner
def span(counter: Any) -> slice:
    """Returns where in `cells` a counter's are, the empty ones too."""
    return slice(counter["first_cell"], counter["first_cell"] + counter["mask"] + 1)


@inner
def domain_in(m: Arrays, counter: Any, n: int) -> int:
    """Returns the domain in which a counter counts the pods of node `n`, or NOWHERE."""
    counted = n != NOWHERE and m.node_sets[unsigned(counter["nodes"]), unsigned(n)]
    return whole(m.domain[unsigned(counter["key"]), unsigned(n)] if counted else NOWHERE)


@inner
def _free(cells: Array, first: int, mask: int, gap: int) -> None:
    """Empties a cell, and moves up those that a search would no longer reach past it."""
    i = gap + 1 & mask
    while cells[first + i]["domain"] != NOWHERE:
        if (i - cells[first + i]["domain"] * _SCATTER) & mask >= (i - gap) & mask:
            cells[first + gap] = cells[first + i]
            gap = i
        i = i + 1 & mask
    cell = cells[first + gap]
    cell["domain"] = NOWHERE
    cell["live"] = 0
    cell["arriving"] = 0
    cell["running"] = 0
    cell["terminating"] = 0


@inner
def count(m: Arrays, counter: Any, pod: Any, reserved: bool, sign: int) -> None:
    """Adds a pod to a counter, or takes it off: on its node, or else on its reserved node."""
    n = pod["reserved_node"] if reserved else pod["node"]
    if not m.node_sets[unsigned(counter["nodes"]), unsigned(n)]:
        return
    counter["anywhere"] += sign
    d = whole(m.domain[unsigned(counter["key"]), unsigned(n)])
    if d == NOWHERE:
        return
    at = _place_of(m.cells, counter, d)
    cell = m.cells[unsigned(at)]
    cell["domain"] = d
    if not reserved:
        counter["live"] += sign
        counter["occupied"] += int(cell["live"] + sign > 0) - int(cell["live"] > 0)
        cell["live"] += sign
        cell["arriving"] += sign * (pod["reserved_node"] != NOWHERE)
    elif pod["terminating"]:
        cell["terminating"] += sign
    else:
        cell["running"] += sign
    if not counter["dense"] and cell["live"] + cell["running"] + cell["terminating"] == 0:
        first = whole(counter["first_cell"])
        _free(m.cells, first, whole(counter["mask"]), at - first)
