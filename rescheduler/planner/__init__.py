"""The planner: from a snapshot of a cluster to a plan. It does no I/O and reads no clock.

Other packages use only the names below. Start at `plan`, and see docs/internals/architecture.md.
"""

from rescheduler.planner.draining import as_drained, plan_assists
from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.explaining import explain
from rescheduler.planner.new_pods import Choice, place_new, precompute_choices
from rescheduler.planner.outcome import Outcome, cycle_outcome
from rescheduler.planner.output.crossings import Crossings, crossings, unknown_ends, zone_names
from rescheduler.planner.output.explanation import (
    HIGHER_IS_BETTER,
    Appraisal,
    Explanation,
    RecordedMove,
)
from rescheduler.planner.output.failures import loss_of
from rescheduler.planner.output.movability import movability
from rescheduler.planner.output.node_pools import pool_beliefs
from rescheduler.planner.output.result import (
    Drain,
    HeldNode,
    Left,
    Loss,
    Movability,
    NodeLoad,
    Plan,
    PlannedMove,
    Refused,
    RoutingChange,
    RoutingMove,
    TenantReport,
    Totals,
)
from rescheduler.planner.planning import plan
from rescheduler.planner.requesting import plan_request
from rescheduler.planner.scale_in import removal_orders
from rescheduler.planner.search.budgets import in_window
from rescheduler.planner.search.runaways import HOT_ANYWHERE
from rescheduler.planner.state.cache import PlanningCache
from rescheduler.planner.state.history import History, MultiStepPlan, kept_for
from rescheduler.planner.state.smoothing import Smoother
from rescheduler.planner.successors import Guidance, guide_successors
from rescheduler.planner.validation import RETRY_LATER, validate
from rescheduler.planner.warmup import warm_up

__all__ = [
    "HIGHER_IS_BETTER",
    "HOT_ANYWHERE",
    "RETRY_LATER",
    "Appraisal",
    "Choice",
    "Crossings",
    "Drain",
    "Explanation",
    "Guidance",
    "HeldNode",
    "History",
    "Left",
    "Loss",
    "Movability",
    "MultiStepPlan",
    "NodeLoad",
    "Outcome",
    "Plan",
    "PlannedMove",
    "PlanningCache",
    "RecordedMove",
    "Refusal",
    "Refused",
    "RoutingChange",
    "RoutingMove",
    "Smoother",
    "TenantReport",
    "Totals",
    "as_drained",
    "crossings",
    "cycle_outcome",
    "explain",
    "guide_successors",
    "in_window",
    "kept_for",
    "loss_of",
    "movability",
    "place_new",
    "plan",
    "plan_assists",
    "plan_request",
    "pool_beliefs",
    "precompute_choices",
    "removal_orders",
    "unknown_ends",
    "validate",
    "warm_up",
    "zone_names",
]
