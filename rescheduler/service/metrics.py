"""Every metric that the service exports. None has a label for a pod, workload or node."""

import math
from collections import Counter as Tally
from collections.abc import Iterable, Mapping
from typing import get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
)

from rescheduler import __version__
from rescheduler.cluster.records.moves import Move
from rescheduler.cluster.records.telemetry import TrafficState
from rescheduler.ledger.records import Tally as Saved
from rescheduler.planner import Plan

OUTCOMES = ("Succeeded", "Missed", "Failed", "Cancelled", "Interrupted", "Expired")
TRAFFIC_STATES = get_args(TrafficState)
_LANDINGS_COUNTED = 100


class Metrics:
    """The service's Prometheus metrics: those of every replica, and those of the leader."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        gauge, counter = self._gauge, self._counter
        gauge("build_info", "1, with the version as a label.", "version").labels(__version__).set(1)
        self.leader = gauge("leader", "1 on the replica that plans.")
        self.config_valid = gauge("config_valid", "0 while the latest config edit is refused.")
        self.config_valid.set(1)
        self.config_errors = counter("config_errors", "Config edits that were refused.")
        self.watch_age = gauge("watch_age_seconds", "Since a watch last showed life.", "resource")
        self.watch_synced = gauge("watch_synced", "1 while a watch is current.", "resource")
        self.gated_age = gauge("oldest_gated_pod_seconds", "The longest wait at our gate.")
        self.detached_age = gauge("oldest_detached_pod_seconds", "The oldest surge's age.")
        self.paused = gauge("paused", "1 while the emergency stop is set.")
        self.set_aside = gauge("objects_set_aside", "Objects that cannot be read.", "resource")
        self.cycles = counter("cycles", "Planning cycles.")
        self.cycle_seconds = Histogram(
            "rescheduler_cycle_duration_seconds",
            "From the start of a cycle to its plan.",
            registry=self.registry,
            buckets=(0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100),
        )
        self.moves = counter("moves", "Moves that have ended.", "outcome")
        for outcome in OUTCOMES:
            self.moves.labels(outcome.lower())
        self._triggered = counter(
            "triggered_moves", "Ended Moves of a trigger.", "trigger", "outcome"
        )
        self.held_evictions = counter("held_evictions", "Evictions that were answered with 429.")
        self.steered_pods = counter(
            "steered_pods", "New pods that were sent to a node.", "cause", "outcome"
        )
        self.deletion_costs = counter("deletion_cost_writes", "Deletion costs that were written.")
        self.removed_pods = counter("removed_failed_pods", "Failed pods that were removed.")
        self._tenant_moves = counter("tenant_moves", "Moves that took a pod away.", "tenant")
        # Only the leader has these, so that a sum or a maximum over replicas is right.
        self.of_leader = CollectorRegistry()
        self._leader_gauges = {
            name: Gauge(f"rescheduler_{name}", text, labels, registry=self.of_leader)
            for name, text, *labels in (
                ("misplaced_pods", "Pods that would be worth moving, whether or not they may."),
                ("scored_pods", "Pods whose placement was scored."),
                ("mean_score", "The mean score of the nodes that pods are on."),
                ("planned_moves", "Moves in the latest plan."),
                ("open_moves", "Moves that have not ended.", "phase"),
                ("refused_pods", "Pods that stay, by reason.", "reason"),
                ("landing_rate", "The share of recent replacements that reached their target."),
                ("breaker_open", "1 while too many misses halt all moves."),
                ("webhook_reachable", "0 if the API server did not get an answer to a probe."),
                ("evenness", "Mean over peak CPU requests of the nodes."),
                ("hot_node_hours", "The hot hours of all nodes, in a day of the profiles."),
                ("hot_nodes", "Nodes that are hot now.", "basis"),
                ("traffic_state", "1 for the state of the traffic data.", "state"),
                ("traffic_bytes_per_second", "All traffic between known workloads."),
                ("cross_node_bytes_per_second", "Traffic that leaves its node."),
                ("cross_zone_bytes_per_second", "Traffic that leaves its zone."),
                ("unknown_flows", "Traffic rows that name no known pod or workload."),
                ("cross_zone_monthly_cost", "What traffic across zones costs a month."),
                ("expected_monthly_saving", "What the planned moves would take off that."),
                ("saved_cross_zone_bytes_per_second", "What all moves so far took off.", "basis"),
                ("saved_monthly_cost", "What all moves so far took off the bill.", "of", "basis"),
                ("jain_index", "Jain's index of tenants' shares against their entitlements."),
                ("tenant_breaker_open", "1 while a tenant's misses halt its moves.", "tenant"),
                ("tenant_dominant_share", "A tenant's share of the cluster.", "tenant"),
                ("tenant_entitlement", "The share that a tenant is entitled to.", "tenant"),
                ("tenant_misplaced_pods", "A tenant's misplaced pods.", "tenant"),
            )
        }
        self._recorded_moves, self._recorded_nodes, self._recorded_hours = (
            Counter(f"rescheduler_history_{name}", text, labels, registry=self.of_leader)
            for name, text, *labels in (
                ("moves", "Moves that have ended, across restarts.", "trigger", "outcome"),
                ("nodes", "Nodes that moves have emptied, and what became of them.", "event"),
                ("hot_node_hours", "The hours for which nodes were hot.", "basis"),
            )
        )
        self._recorded_gain = Counter(
            "rescheduler_history_gain",
            "The fall in the cluster cost, by Moves or for free.",
            ["by"],
            registry=self.of_leader,
        )
        self._exported: dict[Counter, float] = {}
        self.leading(False)

    def _gauge(self, name: str, text: str, *labels: str) -> Gauge:
        return Gauge(f"rescheduler_{name}", text, labels, registry=self.registry)

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(f"rescheduler_{name}", text, labels, registry=self.registry)

    def registries(self) -> list[CollectorRegistry]:
        """Lists the registries to serve. The leader's is among them from its first plan on."""
        return [self.registry, self.of_leader] if self._planned else [self.registry]

    def leading(self, leading: bool) -> None:
        """Records that this replica has become the leader, or has ceased to be."""
        self.leader.set(leading)
        # Before the first probe nothing is known.
        self.set_gauge("webhook_reachable", math.nan)
        self._planned = False

    def finished(self, move: Move, relapsed: bool) -> None:
        """Counts a Move that has ended, or that has failed after it was counted as a success."""
        self.moves.labels(move.phase.lower()).inc()
        if move.spec.trigger:
            self._triggered.labels(move.spec.trigger, move.phase.lower()).inc()
        if move.status.disrupted and not relapsed:
            self._tenant_moves.labels(move.spec.tenant).inc()

    def set_gauge(self, name: str, value: float) -> None:
        """Sets one of the leader's gauges."""
        self._leader_gauges[name].set(value)

    def _set_labelled(self, name: str, values: Iterable[tuple[str, float]]) -> None:
        self._leader_gauges[name].clear()
        for label, value in values:
            self._leader_gauges[name].labels(label).set(value)

    def observe_breakers(self, halted: bool, tenants: Iterable[str]) -> None:
        """Sets whether all moves are halted, and which tenants' are."""
        self.set_gauge("breaker_open", halted)
        self._set_labelled("tenant_breaker_open", ((name, 1) for name in tenants))

    def observe_moves(self, moves: Iterable[Move]) -> None:
        """Sets the gauges of open Moves and of the landing rate."""
        ordered = sorted(moves, key=lambda move: move.finished)
        self._set_labelled("open_moves", Tally(m.phase.lower() for m in ordered if m.open).items())
        landed = [m.status.landed_on == m.spec.target for m in ordered if m.status.landed_on]
        recent = landed[-_LANDINGS_COUNTED:]
        self.set_gauge("landing_rate", sum(recent) / len(recent) if recent else math.nan)

    def observe_ledger(self, total: Saved) -> None:
        """Exports the ledger's totals, which a new leader takes over from the last."""
        for trigger, outcomes in total.moves.items():
            for outcome, count in outcomes.items():
                self._raise(self._recorded_moves.labels(trigger, outcome), count)
        for event in ("emptied", "removed", "refilled"):
            self._raise(self._recorded_nodes.labels(event), getattr(total, f"nodes_{event}"))
        rates = self._leader_gauges["saved_cross_zone_bytes_per_second"]
        money = self._leader_gauges["saved_monthly_cost"]
        self._raise(self._recorded_gain.labels("moves"), total.gain_by_moves)
        self._raise(self._recorded_gain.labels("rollouts"), total.gain_by_rollouts)
        for basis in ("predicted", "measured"):
            self._raise(
                self._recorded_hours.labels(basis), getattr(total, f"{basis}_hot_node_hours")
            )
            rates.labels(basis).set(getattr(total, f"{basis}_cross_zone_bytes"))
            money.labels("nodes", basis).set(getattr(total, f"{basis}_node_saving"))
            money.labels("traffic", basis).set(getattr(total, f"{basis}_traffic_saving"))

    def _raise(self, series: Counter, total: float) -> None:
        """Brings a counter up to a total, or leaves it to wait for one that has fallen.

        A success that fails after all leaves its total, and Prometheus takes a fall for a reset.
        """
        exported = self._exported.get(series, 0.0)
        series.inc(max(total - exported, 0))
        self._exported[series] = max(total, exported)

    def observe_plan(self, plan: Plan, refused: Mapping[str, int], traffic_state: str) -> None:
        """Sets the gauges that describe the latest plan."""
        now, cost = plan.before, plan.before.monthly_cost or 0.0
        # With no data, nothing is known. That is not the same as no traffic.
        known = 1.0 if traffic_state in ("fresh", "stale") else math.nan
        for name, value in (
            ("misplaced_pods", plan.misplaced),
            ("scored_pods", plan.scored),
            ("mean_score", plan.mean_score),
            ("planned_moves", len(plan.moves)),
            ("evenness", now.evenness),
            ("hot_node_hours", math.nan if now.hot_node_hours is None else now.hot_node_hours),
            ("traffic_bytes_per_second", known * now.bytes),
            ("cross_node_bytes_per_second", known * now.cross_node_bytes),
            ("cross_zone_bytes_per_second", known * now.cross_zone_bytes),
            ("unknown_flows", plan.unknown_flows),
            ("cross_zone_monthly_cost", known * cost),
            ("expected_monthly_saving", known * (plan.monthly_saving or 0.0)),
            ("jain_index", plan.jain_index),
        ):
            self.set_gauge(name, value)
        heat = plan.heat
        hot = {"predicted": heat.expected_hot_nodes, "measured": heat.hot_nodes} if heat else {}
        self._set_labelled("hot_nodes", ((basis, n) for basis, n in hot.items() if n is not None))
        self._set_labelled("refused_pods", refused.items())
        self._set_labelled("traffic_state", ((s, s == traffic_state) for s in TRAFFIC_STATES))
        tenants = plan.tenants
        self._set_labelled("tenant_dominant_share", ((t.name, t.dominant_share) for t in tenants))
        self._set_labelled("tenant_entitlement", ((t.name, t.entitlement) for t in tenants))
        self._set_labelled("tenant_misplaced_pods", ((t.name, t.misplaced) for t in tenants))
        self._planned = True
