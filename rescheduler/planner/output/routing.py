"""Plans routing and placement together: what each Service would save by routing within zones.

Each row is tried on the model by itself, with the moves that the patch would then call for.
"""

import json
import shlex
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from rescheduler.cluster.decoding.wire import Json
from rescheduler.cluster.records.network import PREFER_CLOSE, TOPOLOGY_MODES, Service
from rescheduler.cluster.records.telemetry import byte_rate
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.kernels.traffic import IF_PREFERRED
from rescheduler.planner.locality import edge_shares, endpoint_loads, pods_of
from rescheduler.planner.model import Model
from rescheduler.planner.output.result import RoutingChange, RoutingMove
from rescheduler.planner.output.totals import monthly_cost
from rescheduler.planner.search.simulation import SimulatedMove, Simulation
from rescheduler.planner.search.targets import near_best

# The first releases that keep `trafficDistribution`, and that accept its newer values.
_HAS_FIELD, _HAS_NEW_NAMES = (1, 31), (1, 34)
# A change must save this share of `traffic.worthAMove` to be listed.
_LEAST_SHARE = 0.1
# The Services that are tried for the whole table, and for a cycle, which only logs its advice.
TABLE_ROWS, CYCLE_ROWS = 50, 4
_MOST_ADVICE = 3
# The work that each row adds to the search for moves, in pods times nodes.
_EFFORT = 60_000
# The heaviest clients, whose pods are tried too.
_MOST_CLIENTS = 8
_TOLERANCE = 1e-9


class _Candidate(NamedTuple):
    """The Services of one or more servers, and the edges that would follow a patch to them."""

    services: tuple[Service, ...]
    edges: list[int]


def routing_changes(model: Model, shares: Array, most: int) -> list[RoutingChange]:
    """Lists the Services that would gain by routing within zones, the largest saving first.

    `shares` is the result of `edge_shares`. The model is left as it was found.
    """
    trials = _Trials(model, most)
    rows = [trials.row(each) for each in islice(_candidates(model, shares), most)]
    least = _LEAST_SHARE * model.policy.traffic.worth_a_move
    return sorted(
        (row for row in rows if row.cross_zone_bytes_saved >= least),
        key=lambda row: (-row.cross_zone_bytes_saved, row.service),
    )


def advice(model: Model, shares: Array, changes: Sequence[RoutingChange]) -> list[str]:
    """Words the best few changes that can be applied, by zone and then by node."""
    lines = [_sentence(each) for each in changes if each.patch][:_MOST_ADVICE]
    if len(lines) < _MOST_ADVICE and (model.index.snapshot.version or (0, 0)) >= _HAS_NEW_NAMES:
        lines += _by_node(model, shares, {each.service for each in changes})
    return lines[:_MOST_ADVICE]


def _sentence(change: RoutingChange) -> str:
    count, money = len(change.moves), change.monthly_saving
    return (
        f"Service {' and '.join([change.service, *change.other_services])}: {change.distribution} "
        + (f"and {count} move{'s' * (count > 1)} " if count else "")
        + f"would keep {byte_rate(change.cross_zone_bytes_saved)} from crossing zones"
        + (f" ({money:,.2f} a month)" if money else "")
    )


def _promising(model: Model, shares: Array, level: int, least: float) -> Iterator[Array]:
    """Yields the edges into each server that routing within a level might save enough on."""
    graph = model.graph
    client, server, routing = graph.edges.T
    open_to_it = (routing > level) & (routing <= a.PLAIN) & (client != server)
    more = (shares[:, IF_PREFERRED + level] - shares[:, level]).clip(0) * open_to_it
    saved = np.bincount(server, graph.rates * more)
    best = np.argsort(-saved, kind="stable")[: np.count_nonzero(saved >= least)].tolist()
    routed = (each for each in best if graph.serving(each) and not graph.called_by_pod(each))
    for each in islice(routed, 2 * TABLE_ROWS):
        edges = graph.edges_into(each)
        yield edges[open_to_it[edges]]


def _candidates(model: Model, shares: Array) -> list[_Candidate]:
    graph, routes = model.graph, model.graph.routes
    found: dict[tuple[Service, ...], _Candidate] = {}
    least = _LEAST_SHARE * model.policy.traffic.worth_a_move
    for edges in _promising(model, shares, a.ZONE_LEVEL, least / 2):
        services = graph.serving(graph.edges[edges[0], 1])
        targets = [routes.destination(each) for each in services]
        unknown = any(to.service.topology_mode and to.hints is None for to in targets)
        if unknown or routes.declared(services):
            continue
        # Where the field is set and still does nothing, setting it again will not help.
        lacking = tuple(s for s in services if s.topology_mode or s.routing == "plain")
        patched = [to.patched() if to.service in lacking else to for to in targets]
        following = [
            e
            for e in edges.tolist()
            if all(graph.data_plane(graph.edges[e, 0]).routing(to) != "plain" for to in patched)
        ]
        if lacking and following:
            found.setdefault(lacking, _Candidate(lacking, [])).edges.extend(following)
    return list(found.values())


def _by_node(model: Model, shares: Array, listed: set[str]) -> Iterator[str]:
    """Yields advice for the Services that `PreferSameNode` helps with no move and no overload."""
    graph, config = model.graph, model.policy.traffic
    for edges in _promising(model, shares, a.NODE_LEVEL, config.worth_a_move):
        server = int(graph.edges[edges[0], 1])
        [service, *others] = graph.serving(server)
        fixed = service.headless or service.topology_mode or service.routing == "node"
        if others or fixed or service.key in listed or graph.routes.declared([service]):
            continue
        edges = edges[[graph.data_plane(t).name == "kube-proxy" for t in graph.edges[edges, 0]]]
        more = shares[edges, IF_PREFERRED + a.NODE_LEVEL] - shares[edges, a.NODE_LEVEL]
        saved = float(graph.rates[edges] @ more)
        with graph.rerouted(model.arrays, edges, a.NODE_LEVEL):
            safe = not _excess(model, endpoint_loads(model, server).max())
        if safe and saved >= config.worth_a_move:
            yield (
                f"Service {service.key}: PreferSameNode would keep {byte_rate(saved)} "
                "from crossing nodes"
            )


def _excess(model: Model, load: float) -> float:
    """Returns by how much a load is over `traffic.maxServerLoad`."""
    limit = model.policy.traffic.max_server_load
    return load - limit if limit and load > limit + _TOLERANCE else 0.0


class _Trials:
    """Tries patches on the model, within one budget of work for all of their moves."""

    def __init__(self, model: Model, rows: int) -> None:
        self._model, self._simulation = model, Simulation(model)
        self._tries_left = rows * _EFFORT // max(len(model.nodes), 500)

    def row(self, candidate: _Candidate) -> RoutingChange:
        """Tries one patch and its moves, describes them, and takes them back."""
        model, graph, edges = self._model, self._model.graph, np.array(candidate.edges)
        servers = np.unique(graph.edges[edges, 1]).tolist()
        heaviest = edges[np.argsort(-graph.rates[edges], kind="stable")[:_MOST_CLIENTS]]
        peers = list(dict.fromkeys([*servers, *graph.edges[heaviest, 0].tolist()]))
        # A move changes the other flows of its pod too, and the saving is net of those.
        touched = np.union1d(graph.edges_from(*peers), graph.edges_into(*peers))
        own = graph.edges_into(*servers)
        own = own[graph.edges[own, 2] <= a.PLAIN]

        def crossing(among: Array) -> float:
            return float(graph.rates[among] @ (1 - edge_shares(model, among)[:, a.ZONE_LEVEL]))

        def load() -> float:
            return max(float(endpoint_loads(model, each).max()) for each in servers)

        before, all_before, load_before = crossing(own), crossing(touched), load()
        with graph.rerouted(model.arrays, edges, a.ZONE_LEVEL):
            load_unmoved = load()
            while _excess(model, load()) or crossing(edges) > _TOLERANCE * before:
                step = self._best_move(peers, servers)
                if not (step and (_excess(model, load()) or self._simulation.pays([step]))):
                    break
                self._simulation.move(step)
            # A step that does not pay by itself is kept only with later ones that make up for it.
            self._simulation.undo(sum(map(len, self._simulation.grouped(self._simulation.steps))))
            after, saved, load_after = crossing(own), all_before - crossing(touched), load()
            steps = self._simulation.undo()

        distribution = self._spelling(edges)
        blocker = self._blocker(distribution, load_after)
        patch = None if blocker else _patch(candidate.services, distribution)
        first, *others = candidate.services
        return RoutingChange(
            service=first.key,
            other_services=[each.key for each in others],
            cross_zone_bytes_before=round(max(before, 0.0), 1),
            cross_zone_bytes_after=round(max(after, 0.0), 1),
            cross_zone_bytes_saved=round(saved, 1),
            monthly_saving=monthly_cost(model, round(saved, 1)),
            load_before=round(load_before, 3),
            load_without_moves=round(load_unmoved, 3),
            load_after=round(load_after, 3),
            safe=not _excess(model, load_after),
            moves=[
                RoutingMove(
                    model.index.pod(s.pod).key, model.nodes[s.origin], model.nodes[s.target]
                )
                for s in steps
            ],
            distribution=distribution,
            patch=patch,
            command=_command(candidate.services, patch) if patch else "",
            blocker=blocker,
        )

    def _best_move(self, peers: list[int], servers: list[int]) -> SimulatedMove | None:
        """Returns the move to another zone that the planner would like best, of those that help."""
        model, simulation = self._model, self._simulation
        zones, pods = model.arrays.domain[a.ZONE_LEVEL], model.arrays.pods
        best = None
        for peer in peers:
            rows = pods_of(model, peer)
            rows = rows[model.movable[rows] & (pods["node"][rows] == pods["home"][rows])]
            # Of those in one zone, the pod that shares its node with the most of the others.
            _, node, sharers = np.unique(pods["node"][rows], False, True, True)
            rows = rows[np.argsort(-sharers[node], kind="stable")]
            for p in rows[np.unique(zones[pods["node"][rows]], return_index=True)[1]].tolist():
                if self._tries_left <= 0:
                    return best
                self._tries_left -= 1
                nodes = near_best(simulation, p, among=zones != zones[model.node(p)])
                step = simulation.evaluate(p, int(nodes[0])) if nodes.size else None
                if step and not simulation.forbids(step, step.tier) and self._helps(step, servers):
                    best = max(best or step, step, key=lambda each: each.gain - each.price)
        return best

    def _helps(self, step: SimulatedMove, servers: list[int]) -> bool:
        """Returns whether a move relieves these servers, or keeps more of their bytes in a zone."""
        model = self._model
        edges = model.graph.edges_into(*servers)

        def state() -> tuple[float, float]:
            loads = np.concatenate([endpoint_loads(model, each) for each in servers])
            over = sum(_excess(model, load) for load in loads.tolist())
            kept = model.graph.rates[edges] @ edge_shares(model, edges)[:, a.ZONE_LEVEL]
            return round(over, 6), -round(float(kept), 3)

        before = state()
        self._simulation.move(step)
        after = state()
        self._simulation.undo(len(self._simulation.steps) - 1)
        return after < before

    def _spelling(self, edges: Array) -> str:
        """Returns the value that this server and all of these clients know, or "" if none."""
        graph, version = self._model.graph, self._model.index.snapshot.version
        if version and version < _HAS_FIELD:
            return ""
        old = any(graph.data_plane(t).old_spelling for t in graph.edges[edges, 0])
        return (
            "PreferSameZone" if version and version >= _HAS_NEW_NAMES and not old else PREFER_CLOSE
        )

    def _blocker(self, distribution: str, load: float) -> str:
        if not distribution:
            return "trafficDistribution needs Kubernetes 1.31 or newer"
        if not _excess(self._model, load):
            return ""
        mends = "no move that is allowed and pays mends that"
        if self._tries_left <= 0:
            mends = "the search for moves was spent on larger savings"
        return f"one endpoint would take {load:.1f} times an even share, and {mends}"


def _patch(services: Sequence[Service], distribution: str) -> Json:
    patch: Json = {"spec": {"trafficDistribution": distribution}}
    if any(each.topology_mode for each in services):
        patch["metadata"] = {"annotations": dict.fromkeys(TOPOLOGY_MODES)}
    return patch


def _command(services: Sequence[Service], patch: Json) -> str:
    """Writes a patch as a shell command, in which no name can be taken for a flag or a command."""
    names = (f"service/{each.name}" for each in services)
    where, text = f"--namespace={services[0].namespace}", json.dumps(patch, separators=(",", ":"))
    return shlex.join(["kubectl", "patch", where, *names, "--type=merge", "-p", text])
