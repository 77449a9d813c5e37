"""What the rules between pods cost and forbid. A rule looks at the other pods in a node's domain.

| Kind          | Units of cost                                   | Forbids a domain
| REPEL         | One for each of them                            | with any of them
| ATTRACT       | One if there is none                            | with none
| ANCHOR        | Less one for each dependent that only it serves | other than its dependents'
| KEEP_NEAR     |                                                 | with none, if its own has one
| SPREAD        | As many as the domain then exceeds the skew by  | if there is none to count it in
| SPREAD_FILTER |                                                 | as the scheduler does
| STACK         | One if there are `limit` or more                |
| GATHER        |                                                 | that holds all of them
| KEEP_ONE      |                                                 | NOWHERE, to the last of its own

Costs count the pods where they will be. While moves are under way the scheduler may see more or
fewer, and a node is allowed only if it fits either way.
"""

from typing import Any, NamedTuple

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array, Arrays, unsigned, whole
from rescheduler.planner.kernels.counters import cell_of, domain_in, span
from rescheduler.runtime.jit import inner

_MANY = 1 << 30


class _Skew(NamedTuple):
    """The two lowest counts of a spread's domains, and the sum of all that exceeds its skew."""

    lowest: int
    second: int
    excess: int


@inner
def _lowest(m: Arrays, rule: Any, counter: Any, own: int) -> _Skew:
    """Returns how uneven a spread's domains are.

    The pod itself is left out of domain `own`. For the filter, so are those yet to arrive.
    """
    if rule["domains"] - counter["occupied"] > 1 or rule["domains"] < rule["min_domains"]:
        return _Skew(0, 0, 0)
    cells = m.cells[span(counter)]
    sure = rule["kind"] == a.SPREAD_FILTER
    lowest = 0 if counter["occupied"] < rule["domains"] else _MANY
    second = _MANY
    excess = 0
    for cell in cells:
        if cell["live"] > 0:
            others = cell["live"] - (cell["domain"] == own) - sure * cell["arriving"]
            second = min(second, max(lowest, others))
            lowest = min(lowest, others)
    if second > lowest and not sure:
        for cell in cells:
            if cell["live"] > 0:
                excess += max(cell["live"] - (cell["domain"] == own) - lowest - rule["limit"], 0)
    return _Skew(lowest, second, excess)


@inner
def _dependents(m: Arrays, rule: Any, d: int, home: int) -> int:
    cell = cell_of(m, m.counters[rule["other_counter"]], d)
    return whole(cell["live"] - (rule["other_member"] and d == home))


@inner
def apply_rule(m: Arrays, p: int, rule: Any, nodes: Array) -> bool:
    """Adds one rule of pod `p` to the gains and failures of `nodes`.

    Returns whether the pod breaks it where it is.
    """
    pod_class = m.classes[m.pods[p]["pod_class"]]
    origin = whole(m.pods[p]["node"])
    kind = rule["kind"]
    counter = m.counters[rule["counter"]]
    domain = m.domain[rule["key"]]
    if kind == a.GATHER and (origin == NOWHERE or counter["occupied"] > 2):
        return False
    # The domain that it leaves, and the same if the counter has it there.
    home = whole(domain[origin] if origin != NOWHERE else NOWHERE)
    own = domain_in(m, counter, origin) if rule["member"] else NOWHERE
    skew = _Skew(0, 0, 0)
    if kind in (a.SPREAD, a.SPREAD_FILTER):
        skew = _lowest(m, rule, counter, own)
    seen = rule["member"] and origin != NOWHERE and m.node_sets[counter["nodes"], origin]
    # The first pod of a set that requires itself may go anywhere.
    first = rule["matches_itself"] and counter["anywhere"] == seen
    lingers = seen and pod_class["overlap"] != a.GONE

    here = 0
    stays = False
    # The origin comes first, since the others are measured against it.
    for i in range(-1 if origin != NOWHERE else 0, nodes.size):
        at_origin = i < 0
        n = unsigned(origin) if at_origin else unsigned(nodes[i])
        d = whole(domain[n])
        cell = cell_of(m, counter, d)
        beside_itself = d == own and d != NOWHERE
        others = cell["live"] - beside_itself if d != NOWHERE else 0
        sure = others - cell["arriving"] if d != NOWHERE else 0
        units = 0
        fails = False
        # Whether the old pod is all that stands in the way.
        by_itself = False
        if kind == a.STACK:
            units = int(d == NOWHERE or others >= rule["limit"])
        elif kind == a.GATHER:
            fails = d != home and others == counter["live"] - 1 > 0
        elif kind == a.SPREAD:
            fails = home != NOWHERE and d == NOWHERE
            if d != NOWHERE and m.node_sets[counter["nodes"], n]:
                # A pod in the one lowest domain raises the allowance of all the others.
                over = max(others + 1 - skew.lowest - rule["limit"], 0)
                units = -skew.excess if others == skew.lowest else over
        elif kind == a.SPREAD_FILTER:
            # Spreading passes over terminating pods.
            most = others + cell["running"]
            floor = skew.second if sure == skew.lowest else skew.lowest
            room = rule["limit"] - rule["matches_itself"] - max(most - floor, 0)
            fails = d == NOWHERE or room < 0
            surges = beside_itself and pod_class["overlap"] == a.RUNNING
            by_itself = surges and room == 0 and most >= floor
        elif kind == a.REPEL:
            units = others
            passing = cell["running"] + cell["terminating"]
            if rule["other_counter"] != NOWHERE and d != NOWHERE:
                exempt = cell_of(m, m.counters[rule["other_counter"]], d)
                units -= exempt["live"]
                passing -= exempt["running"] + exempt["terminating"]
            fails = d != NOWHERE and units + passing > 0
            by_itself = beside_itself and lingers
        elif kind == a.ATTRACT:
            units = int(d == NOWHERE or not (others > 0 or first))
            fails = d == NOWHERE or not (sure > 0 or (first and (d == home or not lingers)))
        elif kind == a.ANCHOR:
            dependents = _dependents(m, rule, d, home) if d != NOWHERE else 0
            units = -dependents if others == rule["limit"] else 0
            if at_origin:
                stays = dependents > 0 and sure <= rule["limit"]
            fails = stays and d != home
        elif kind == a.KEEP_ONE:
            if at_origin:
                stays = d != NOWHERE and others <= 0
            fails = stays and d == NOWHERE
        else:
            if at_origin:
                stays = others > 0
            fails = stays and others == 0
        if at_origin:
            here = units
            continue
        if rule["failure"] and (fails or by_itself):
            if fails or not pod_class["may_evict_first"]:
                m.failures[n] |= rule["failure"]
            else:
                m.evicts_first[n] = True
        if units != here:
            m.costs[a.RULE_GAIN, n] += (here - units) * rule["cost"]
            m.tiers[a.TIER_GAIN, n] += (here - units) * rule["tier"]
            m.tiers[a.RELIEF, n] += max(here - units, 0) * rule["tier"] * (here > 0)
    return here > 0 and bool(rule["tier"])
