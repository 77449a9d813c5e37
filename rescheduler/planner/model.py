"""Builds the arrays from a snapshot, and keeps beside them what turns rows back into names."""

from collections.abc import Collection

import numpy as np

from rescheduler.cluster.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.planner.costs.criteria import Ledger
from rescheduler.planner.eligibility.protections import Protections
from rescheduler.planner.filters.inter_pod import Rules
from rescheduler.planner.filters.node_filters import Sites
from rescheduler.planner.filters.node_groups import partitions
from rescheduler.planner.filters.node_resources import Room
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array, Arrays
from rescheduler.planner.kernels.state import count_all
from rescheduler.planner.state.cache import Memo
from rescheduler.planner.state.history import REMEMBERED_MOVES, History
from rescheduler.planner.state.index import Census
from rescheduler.planner.state.pod_classes import Shape
from rescheduler.planner.state.tenancy import Party, Tenancy
from rescheduler.planner.state.traffic_graph import Graph
from rescheduler.planner.state.volumes import Mounted, mounted

# What keeping a node costs under `objective: pack`, in moves. A node holds 110 pods by default.
RENT = 150.0
# A flow at `worthAMove` must pay for its move, and not merely tie with it.
_MARGIN = 1.1


def _starts(owners: Array, count: int) -> Array:
    """[count + 1]: where each owner's run would begin, were they sorted."""
    return np.concatenate([[0], np.cumsum(np.bincount(owners, minlength=count))]).astype(np.int32)


def _stacked(rows: list[Array], width: int, dtype: type) -> Array:
    return np.array(rows, dtype).reshape(len(rows), width)


class Model:
    def __init__(
        self,
        snapshot: Snapshot,
        policy: Policy,
        history: History,
        now: float,
        newcomers: Collection[str] = (),
        memo: Memo | None = None,
    ) -> None:
        self.policy, self.history, self.now = policy, history, now
        memo = memo or Memo()
        self.census = census = Census(snapshot, newcomers, memo)
        self.nodes = census.nodes.names
        self.tenancy = tenancy = Tenancy(census, policy)
        self.mounts = mounted(census)
        pods = census.seats
        self.graph = Graph(census)
        self.protections = Protections(census, tenancy, self.graph, self.mounts, policy, now, memo)
        self.refusals = self.protections.refusals
        self.room = Room(census, self.mounts)
        pods["holds"] = self.room.holds[pods["shape"]]
        self.arrays = self._arrays(pods)
        count_all(self.arrays)
        shapes = self.arrays.shapes
        # [P]: we can tell where it could go; it may move.
        self.judged = (shapes["site"][pods["shape"]] != NOWHERE) & (pods["node"] == pods["home"])
        self.judged &= (pods["node"] != NOWHERE) & (pods["shadow"] == NOWHERE)
        self.movable = self.judged & np.array([each is None for each in self.refusals], bool)

    def shape(self, p: int) -> Shape:
        return self.census.shapes[self.shape_index(p)]

    def shape_index(self, p: int) -> int:
        return int(self.arrays.pods["shape"][p])

    def node(self, p: int) -> int:
        return int(self.arrays.pods["node"][p])

    def party(self, p: int) -> Party:
        return self.tenancy.parties[int(self.tenancy.of_shape[self.shape_index(p)])]

    def _arrays(self, pods: Array) -> Arrays:
        census, room = self.census, self.room
        count = len(census.nodes)
        sites = Sites(census)
        shapes = self._shapes(sites)
        rules = Rules(census, sites, shapes["site"], self.policy)
        ledger = Ledger(census, self.tenancy, room, self.mounts, self.policy)
        entries = ledger.entries()
        for name, owners in (("rule", rules.owner), ("entry", entries["shape"])):
            starts = _starts(owners, shapes.size)
            shapes[f"first_{name}"], shapes[f"end_{name}"] = starts[:-1], starts[1:]
        tenants = self._tenants(sites, ledger)
        domain = _stacked(rules.domains, count, np.int32)
        domain_count = domain.max(axis=1, initial=NOWHERE) + np.int32(1)
        fine = domain_count == (domain != NOWHERE).sum(axis=1)
        shapes["partition"], classes = partitions(rules, sites, shapes["site"], fine)
        set_start, set_shapes = census.sets.arrays()
        talkers, links = self.graph.arrays()
        most_replicas = int(np.diff(np.take(census.first_pod, census.first_shape)).max(initial=0))
        return Arrays(
            settings=self._settings(),
            pods=pods,
            shapes=shapes,
            free=room.free,
            demands=room.demands,
            barred=_stacked(sites.barred, count, np.uint16),
            liking=_stacked(sites.liking, count, np.int16),
            left=self._left(),
            domain=domain,
            domain_count=domain_count,
            fine=fine,
            eligible=_stacked(sites.eligible, count, bool),
            rules=rules.rules,
            set_start=set_start,
            set_shapes=set_shapes,
            classes=classes,
            class_count=classes.max(axis=1, initial=NOWHERE) + np.int32(1),
            weights=ledger.score_weights,
            carried=ledger.carried,
            gauges=np.zeros((2, a.GAUGE_COUNT, count)),
            scale=ledger.scale,
            tenants=tenants,
            entries=entries,
            channel_start=_starts(entries["channel"], ledger.channels),
            channel_entries=np.argsort(entries["channel"], kind="stable").astype(np.int32),
            occupants=np.zeros(count, np.int32),
            talkers=talkers,
            links=links,
            domain_size=_stacked(
                [np.bincount(row[census.nodes.open], minlength=count) for row in domain[:3]],
                count,
                np.int32,
            ),
            every=np.arange(count, dtype=np.uint32),
            **a.scratch(count, ledger.channels, most_replicas),
        )

    def _arriving(self, shape: Shape, mounts: Mounted) -> bool:
        """A new pod needs no replacement, so it can be placed whoever owns it."""
        newcomers = self.census.newcomers
        if not newcomers or shape.spec.unjudged or mounts.unjudged:
            return False
        new = any(pod.key in newcomers for pod in shape.pods)
        return new and self.protections.in_scope(shape)

    def _settings(self) -> Array:
        policy, traffic = self.policy, self.policy.traffic
        costs = traffic.costs
        per_byte = min(1.0, 2 * traffic.weight) * _MARGIN / traffic.worth_a_move
        settings = np.zeros(1, a.SETTINGS)
        settings["price"] = policy.move_price
        settings["toll"] = per_byte * np.diff([0, costs.node, costs.zone, costs.region])
        settings["max_server_load"] = traffic.max_server_load
        settings["gathering"] = policy.allow.gathering
        settings["traffic_weight"] = traffic.weight
        settings["rent"] = RENT if policy.objective == "pack" else 0.0
        settings["open_nodes"] = self.census.nodes.open.sum()
        return settings

    def _shapes(self, sites: Sites) -> Array:
        listed, first_pod = self.census.shapes, self.census.first_pod
        shapes = np.zeros(len(listed), a.SHAPE)
        shapes["first_pod"], shapes["end_pod"] = first_pod[:-1], first_pod[1:]
        shapes["needs"] = self.room.needs
        shapes["site"] = [
            NOWHERE if fixed and not self._arriving(shape, mounts) else sites.of(shape, mounts)
            for shape, mounts, fixed in zip(
                listed, self.mounts, self.protections.fixed, strict=True
            )
        ]
        shapes["tenant"] = self.tenancy.of_shape
        shapes["talker"] = self.graph.talker_of
        shapes["overlap"] = [
            a.GONE if shape.workload.kind == "StatefulSet" else a.TERMINATING if why else a.RUNNING
            for shape, why in zip(listed, self.protections.no_surge, strict=True)
        ]
        shapes["occupies"] = [shape.occupies for shape in listed]
        return shapes

    def _tenants(self, sites: Sites, ledger: Ledger) -> Array:
        parties = self.tenancy.parties
        tenants = np.zeros(len(parties), a.TENANT)
        tenants["entitlement"] = [party.entitlement for party in parties]
        tenants["fairness"] = ledger.fairness
        tenants["pool"] = [NOWHERE if p.pool is None else sites.node_set(p.pool) for p in parties]
        tenants["pool_cost"] = ledger.pool_cost
        return tenants

    def _left(self) -> Array:
        left = np.full((len(self.census.shapes), REMEMBERED_MOVES), NOWHERE, np.int32)
        for key, names in self.history.left(self.now).items():
            if workload := self.census.workload(key):
                nodes = [self.census.nodes.index.get(name, NOWHERE) for name in names]
                left[self.census.shapes_of(workload), : len(nodes)] = nodes
        return left
