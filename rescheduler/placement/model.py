"""Builds the arrays from a snapshot, and keeps beside them what turns rows back into names."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from rescheduler.cluster.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.placement.census import Census, Shape
from rescheduler.placement.criteria import Ledger
from rescheduler.placement.graph import Graph
from rescheduler.placement.history import History
from rescheduler.placement.kernels import arrays as a
from rescheduler.placement.kernels.arrays import NOWHERE, Array, Arrays
from rescheduler.placement.kernels.state import count_all
from rescheduler.placement.protections import Protections
from rescheduler.placement.room import Room
from rescheduler.placement.rules import Rules, ShapeSets
from rescheduler.placement.sites import Sites
from rescheduler.placement.tenancy import Party, Tenancy
from rescheduler.placement.volumes import Mounted, mounted

# What keeping a node costs under `objective: pack`, in moves. A node holds 110 pods by default.
RENT = 150.0
# A flow at `worthAMove` must pay for its move, and not merely tie with it.
_MARGIN = 1.1


def _ranges(lists: Sequence[Sequence[Any]]) -> tuple[Array, Array]:
    lengths = np.array([len(each) for each in lists], np.int32)
    ends = np.cumsum(lengths)
    return ends - lengths, ends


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
    ) -> None:
        self.policy, self.history, self.now = policy, history, now
        self.census = census = Census(snapshot, newcomers)
        self.nodes = census.nodes.names
        self.tenancy = Tenancy(census, policy)
        self.mounts = mounted(census)
        self._sets = ShapeSets()
        self.graph = Graph(census, self._sets)
        self.protections = Protections(census, self.tenancy, self.graph, self.mounts, policy, now)
        self.refusals = list(self.protections.refusals())
        self.room = Room(census, self.mounts)
        self.arrays = self._arrays()
        count_all(self.arrays)
        pods, shapes = self.arrays.pods, self.arrays.shapes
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
        return self.tenancy.parties[self.tenancy.of_shape[self.shape_index(p)]]

    def _arrays(self) -> Arrays:
        census, room = self.census, self.room
        count = len(census.nodes)
        sites = Sites(census)
        site_of = [
            NOWHERE if fixed and not self._arriving(shape, mounts) else sites.of(shape, mounts)
            for shape, mounts, fixed in zip(
                census.shapes, self.mounts, self.protections.fixed, strict=True
            )
        ]
        rules = Rules(census, sites, site_of, self._sets, self.policy).of
        ledger = Ledger(census, self.tenancy, room, self.mounts, self.policy)
        shapes = self._shapes(site_of)
        shapes["first_rule"], shapes["end_rule"] = _ranges(rules)
        shapes["first_entry"], shapes["end_entry"] = _ranges(ledger.entries)
        tenants = self._tenants(sites, ledger)
        domain = _stacked(census.nodes.domains, count, np.int32)
        set_start, set_shapes = self._sets.arrays()
        talkers, links = self.graph.arrays()
        return Arrays(
            settings=self._settings(),
            pods=self._pods(),
            shapes=shapes,
            free=room.free,
            demands=room.demands,
            barred=_stacked(sites.barred, count, np.uint16),
            liking=_stacked(sites.liking, count, np.int16),
            left=self._left(),
            domain=domain,
            domain_count=domain.max(axis=1, initial=NOWHERE) + np.int32(1),
            eligible=_stacked(sites.eligible, count, bool),
            rules=np.array([tuple(rule) for each in rules for rule in each], a.RULE),
            set_start=set_start,
            set_shapes=set_shapes,
            weights=ledger.score_weights,
            carried=ledger.carried,
            gauges=np.zeros((2, a.GAUGE_COUNT, count)),
            scale=ledger.scale,
            tenants=tenants,
            tenant_load=np.zeros((tenants.size, 2, count)),
            entries=np.array([entry for each in ledger.entries for entry in each], a.ENTRY),
            channels=np.zeros((len(ledger.channels), 2, count)),
            occupants=np.zeros(count, np.int32),
            talkers=talkers,
            links=links,
            domain_size=_stacked(
                [np.bincount(row[census.nodes.open], minlength=count) for row in domain[:3]],
                count,
                np.int32,
            ),
            veto=np.zeros(count, np.uint16),
            costs=np.zeros((4, count)),
            counts=np.zeros((4, count), np.int32),
            sums=np.zeros((3, count)),
            columns=np.zeros((a.CRITERIA_COUNT, count), np.float32),
            scores=np.zeros((4, count), np.float32),
            mask=np.zeros((2, count), bool),
            replicas=np.zeros((2, len(census.pods)), np.int32),
        )

    def _arriving(self, shape: Shape, mounts: Mounted) -> bool:
        """A new pod needs no replacement, so it can be placed whoever owns it."""
        newcomers = self.census.newcomers
        if not newcomers or shape.spec.unjudged or mounts.unjudged:
            return False
        new = any(pod.key in newcomers for pod, _, _ in shape.seats)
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

    def _pods(self) -> Array:
        at, holds = self.census.nodes.index, iter(self.room.holds)
        rows = [
            (s, node, shadow, at.get(pod.node, NOWHERE), next(holds), pod.terminating)
            for s, shape in enumerate(self.census.shapes)
            for pod, node, shadow in shape.seats
        ]
        return np.array(rows, a.POD)

    def _shapes(self, site_of: list[int]) -> Array:
        listed = self.census.shapes
        shapes = np.zeros(len(listed), a.SHAPE)
        shapes["first_pod"], shapes["end_pod"] = _ranges([shape.seats for shape in listed])
        shapes["needs"] = self.room.needs
        shapes["site"] = site_of
        shapes["tenant"] = self.tenancy.of_shape
        shapes["talker"] = self.graph.talker_of
        shapes["overlap"] = [
            a.GONE if shape.workload.kind == "StatefulSet" else a.TERMINATING if why else a.RUNNING
            for shape, why in zip(listed, self.protections.no_surge, strict=True)
        ]
        shapes["occupies"] = [
            shape.workload.kind != "DaemonSet" and not shape.seats[0][0].static for shape in listed
        ]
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
        left = np.full((len(self.census.shapes), 3), NOWHERE, np.int32)
        for key, names in self.history.left(self.now).items():
            if workload := self.census.workloads.by_key.get(key):
                nodes = [self.census.nodes.index.get(name, NOWHERE) for name in names]
                left[workload.shapes, : len(nodes)] = nodes
        return left
