"""The few things in a plan that matter most, each with what it is worth and the next step."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

from msgspec import Struct
from msgspec.structs import replace

from rescheduler.cluster.records.telemetry import byte_rate, monthly_traffic_cost
from rescheduler.planner import HeldNode, Plan
from rescheduler.report.lines import counted

_MOST = 5
# What AWS charges for a GB across zones, in dollars. It stands in for `traffic.pricePerGB`.
_USUAL_PRICE = 0.02
# Packing seldom fills nodes beyond this share.
_PACKED = 0.85


class Finding(Struct, frozen=True, rename="camel"):
    """One thing to do, what it gives, and how to begin."""

    action: str
    effect: str
    next_step: str
    # By the month.
    saving: float | None = None
    # Whether that is only a bound, since the pods must also fit elsewhere.
    bound: bool = False
    # What the saving assumes, if no price is set.
    assuming: str = ""


def worth_doing(plan: Plan) -> list[Finding]:
    """Lists the largest findings: those worth money by their saving, and then the risks."""
    kinds = _weak_points, _broken, _moves, _routing, _packing, _settings
    found = [each for kind in kinds for each in kind(plan)]
    return sorted(found, key=lambda each: -(each.saving or 0))[:_MOST]


def bill_saving(plan: Plan) -> float | None:
    """Returns what a plan's moves take off a month of nodes and traffic, if either is priced."""
    before, after = plan.before.monthly_bill, plan.after.monthly_bill
    return None if before is None or after is None else round(before - after, 2)


def other_advice(plan: Plan) -> list[str]:
    """Returns the advice that no row of the plan's `routing` gives."""
    return plan.advice[sum(bool(each.patch) for each in plan.routing) :]


def _at_the_usual_price(finding: Finding, rate: float) -> Finding:
    """Gives a finding that has no price the worth of so many bytes a second across zones."""
    if finding.saving is not None or rate < 1:
        return finding
    assuming = f"at {_USUAL_PRICE} a GB, as on AWS; set traffic.pricePerGB to your price"
    saving = round(monthly_traffic_cost(rate, _USUAL_PRICE), 2)
    return replace(finding, saving=saving, assuming=assuming)


def _weak_points(plan: Plan) -> Iterator[Finding]:
    if workloads := len({each.workload for each in plan.weak_points}):
        first = plan.weak_points[0]
        yield Finding(
            f"Spread {counted(workloads, 'workload')}",
            "the loss of one node or zone would take each down",
            f"For {first.workload}, {first.remedy}.",
        )


def _broken(plan: Plan) -> Iterator[Finding]:
    if hard := [each for each in plan.broken if each.hard]:
        yield Finding(
            f"Look into {counted(len(hard), 'hard constraint')}",
            "each stays broken, whatever this plan moves",
            f"Run: rescheduler explain {hard[0].workload}",
        )


def _moves(plan: Plan) -> Iterator[Finding]:
    before, after = plan.before, plan.after
    emptied = after.empty_nodes - before.empty_nodes
    fall = before.cross_zone_bytes - after.cross_zone_bytes
    cooled = max((before.hot_node_hours or 0) - (after.hot_node_hours or 0), 0)
    mending = sum(move.tier != "weighed" and not move.trigger for move in plan.moves)
    saving = bill_saving(plan)
    effects = [
        words
        for words, holds in (
            (f"{counted(emptied, 'node')} emptied", emptied > 0),
            (f"{byte_rate(fall)} less across zones", fall >= 1),
            (f"{counted(cooled, 'hot node-hour')} fewer a day", cooled),
            (f"{mending:,} for pods' own constraints or preferences", mending),
        )
        if holds
    ]
    if effects and (cooled or mending or saving is None or saving > 0):
        found = Finding(
            f"Make {counted(len(plan.moves), 'move')}",
            ", ".join(effects),
            "The service makes them in the mode auto. docs/tutorial.md has a safe way there.",
            saving or None,
        )
        yield _at_the_usual_price(found, fall)


def _routing(plan: Plan) -> Iterator[Finding]:
    if changes := [each for each in plan.routing if each.patch]:
        services = sum(1 + len(each.other_services) for each in changes)
        fall = sum(each.cross_zone_bytes_saved for each in changes)
        money = [each.monthly_saving for each in changes if each.monthly_saving is not None]
        found = Finding(
            f"Route {counted(services, 'Service')} within zones",
            f"{byte_rate(fall)} less across zones",
            f"Patch {changes[0].service} first. Its command is with the table of Services.",
            sum(money) if money else None,
        )
        yield _at_the_usual_price(found, fall)


def _packing(plan: Plan) -> Iterator[Finding]:
    """Says how much room stands idle. A plan that packs has `held_nodes` to say why."""
    nodes = plan.after.nodes
    if plan.held_nodes or plan.drain or not any(pool.may_go for pool in plan.pools):
        return
    requested = max(fmean(each.cpu for each in nodes), fmean(each.memory for each in nodes))
    idle = 1 - requested / _PACKED
    if spare := max(min(int(idle * len(nodes)), sum(pool.may_go for pool in plan.pools)), 0):
        cost = plan.after.monthly_node_cost
        yield Finding(
            "Try packing",
            f"{requested:.0%} of the mean node is requested, so up to {spare:,} of the "
            f"{len(nodes):,} nodes are spare",
            "Plan again with --until-stable, and a --config that has objective: pack.",
            cost and round(cost * spare / len(nodes), 2),
            bound=True,
        )


def _settings(plan: Plan) -> Iterator[Finding]:
    held: dict[str, list[HeldNode]] = defaultdict(list)
    for each in plan.held_nodes:
        if each.setting:
            held[each.setting].append(each)
    for setting, nodes in held.items():
        yield Finding(
            f"Set {setting}",
            f"{counted(len(nodes), 'more node')} could be emptied",
            f"See what it would free with: rescheduler explain node/{nodes[0].node}",
            sum(each.monthly_cost or 0 for each in nodes) or None,
            bound=True,
        )
