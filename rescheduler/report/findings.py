"""What a plan finds worth doing, by money: its moves, routing, and what a setting would free."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from rescheduler.cluster.records.telemetry import byte_rate
from rescheduler.planner import HeldNode, Plan
from rescheduler.report.lines import counted

_MOST_SETTINGS = 3


class Opportunity(Struct, frozen=True):
    """One thing to do, and what it gives."""

    action: str
    effect: str
    # By the month, if a price is known.
    saving: float | None
    # Whether that is only a bound, since the pods that a setting frees must also fit elsewhere.
    bound: bool = False


def worth_doing(plan: Plan) -> list[Opportunity]:
    """Lists what would lower the bill or cool nodes, the largest saving first."""
    found = [*_moves(plan), *_routing(plan), *_settings(plan)]
    return sorted(found, key=lambda each: -(each.saving or 0))


def bill_saving(plan: Plan) -> float | None:
    """Returns what a plan's moves take off a month of nodes and traffic, if either is priced."""
    before, after = plan.before.monthly_bill, plan.after.monthly_bill
    return None if before is None or after is None else round(before - after, 2)


def other_advice(plan: Plan) -> list[str]:
    """Returns the advice that no row of the plan's `routing` gives."""
    return plan.advice[sum(bool(each.patch) for each in plan.routing) :]


def _moves(plan: Plan) -> Iterator[Opportunity]:
    emptied = plan.after.empty_nodes - plan.before.empty_nodes
    fall = plan.before.cross_zone_bytes - plan.after.cross_zone_bytes
    effects = [f"{counted(emptied, 'node')} emptied"] if emptied > 0 else []
    effects += [f"{byte_rate(fall)} less across zones"] if fall >= 1 else []
    saving = bill_saving(plan)
    if cooled := max((plan.before.hot_node_hours or 0) - (plan.after.hot_node_hours or 0), 0):
        effects.append(f"{counted(cooled, 'hot node-hour')} fewer a day")
        saving = saving or None
    if effects and (cooled or saving is None or saving > 0):
        yield Opportunity(f"Make {counted(len(plan.moves), 'move')}", ", ".join(effects), saving)


def _routing(plan: Plan) -> Iterator[Opportunity]:
    if changes := [each for each in plan.routing if each.patch]:
        services = sum(1 + len(each.other_services) for each in changes)
        fall = sum(each.cross_zone_bytes_saved for each in changes)
        money = [each.monthly_saving for each in changes if each.monthly_saving is not None]
        yield Opportunity(
            f"Route {counted(services, 'Service')} within zones",
            f"{byte_rate(fall)} less across zones",
            sum(money) if money else None,
        )


def _settings(plan: Plan) -> list[Opportunity]:
    held: dict[str, list[HeldNode]] = defaultdict(list)
    for each in plan.held_nodes:
        if each.setting:
            held[each.setting].append(each)
    found = [
        Opportunity(
            f"Set {setting}",
            f"{counted(len(nodes), 'more node')} could be emptied",
            sum(each.monthly_cost or 0 for each in nodes) or None,
            bound=True,
        )
        for setting, nodes in held.items()
    ]
    return sorted(found, key=lambda each: -(each.saving or 0))[:_MOST_SETTINGS]
