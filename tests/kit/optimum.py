"""The optimum that HiGHS proves for a small cluster, and how far a plan falls short of it."""

import random

import highspy
import msgspec

from rescheduler.config.parse import parse_policy
from tests.kit import generated
from tests.kit.greedy import greedy
from tests.kit.planning import planned
from tests.kit.replay import TRAFFIC_FIRST, checked, curve


def proven(nodes, apps, flows, limit):
    """The highest local share within `limit` moves."""
    model = highspy.Highs()
    model.silent()
    model.setOptionValue("mip_rel_gap", 0)
    model.setOptionValue("threads", 1)
    share, arrivals, load = {}, [], {node: [] for node in nodes}
    for app in apps:
        placed = [model.addIntegral(0, len(app.on)) for _ in nodes]
        model.addConstr(sum(placed) == len(app.on))
        for node, count in zip(nodes, placed, strict=True):
            arrivals.append(model.addVariable(0))
            model.addConstr(arrivals[-1] >= count - app.on.count(node))
            load[node].append(app.millicores * count)
            share[app.name, node] = count * (1 / len(app.on))
    model.addConstr(sum(arrivals) <= limit)
    for node, millicores in nodes.items():
        model.addConstr(sum(load[node]) <= millicores)
    total, local = sum(rate for *_, rate in flows), []
    for client, server, rate in flows:
        for node in nodes:
            together = model.addVariable(0, 1)
            model.addConstr(together <= share[client, node])
            model.addConstr(together <= share[server, node])
            local.append(rate / total * together)
    model.maximize(sum(local))
    assert model.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return model.getObjectiveValue()


def gaps(seed):
    """How far short of the optimum's gain we fall, and how far greedy does."""
    nodes, apps, flows = generated.small(seed)
    made, limit = generated.built(nodes, apps), random.Random(seed).randint(3, 10)
    config = parse_policy(TRAFFIC_FIRST.read_text(), str(TRAFFIC_FIRST))
    ours = msgspec.to_builtins(planned(made, flows=flows, config=config, max_moves=limit))
    best = proven(nodes, apps, flows, limit)
    curves = (curve(made, flows, checked(made, p)) for p in (ours, greedy(made, flows, limit)))
    return [(best - points[-1]) / (best - points[0]) for points in curves]
