"""Turns the three clean-up strategies into triggers, where that touches no pod that they spared."""

from collections.abc import Callable
from typing import NamedTuple

from rescheduler.cluster.owners import OTHER_OWNERS
from rescheduler.convert.draft import Draft, duration, listed
from rescheduler.convert.schema import StrategyArgs
from rescheduler.convert.scope import Reach
from rescheduler.convert.strategies import AGE, FAILED, RESTARTS, UNMOVED_OWNERS, Strategy

# The descheduler's default for minPodLifetimeSeconds.
_FAILED_FOR = 3600


class _Trigger(NamedTuple):
    """A trigger, and how a strategy's arguments give its value."""

    key: str
    amount: Callable[[StrategyArgs], int | None]
    write: Callable[[int], int | str]
    # A list of `states` covers the trigger's pods if it has one of these.
    states: set[str]
    # The owners whose pods the trigger leaves alone.
    spared: frozenset[str]
    difference: str


_TRIGGERS = {
    RESTARTS: _Trigger(
        "triggers.restarts",
        lambda args: args.pod_restart_threshold,
        int,
        {"CrashLoopBackOff", "Running"},
        UNMOVED_OWNERS,
        "only a pod that crash-loops while its siblings serve tries another node.",
    ),
    AGE: _Trigger(
        "triggers.maxPodAge",
        lambda args: args.max_pod_life_time_seconds,
        duration,
        {"Running"},
        UNMOVED_OWNERS,
        "only running pods are renewed, and by surge.",
    ),
    FAILED: _Trigger(
        "triggers.failedPods",
        lambda args: (
            _FAILED_FOR if args.min_pod_lifetime_seconds is None else args.min_pod_lifetime_seconds
        ),
        duration,
        {"Failed"},
        frozenset(each.kind.name for each in OTHER_OWNERS if each.runs_to_completion),
        "the time counts from the failure. Bare pods and those of Jobs stay.",
    ),
}


def _filters(strategy: Strategy, trigger: _Trigger, scope: Reach) -> list[str]:
    """Names what keeps the strategy off pods that the trigger would touch."""
    args = strategy.args
    states = {*args.states, *args.pod_status_phases}
    excluded = {*args.exclude_owner_kinds, *args.owner_kinds.exclude}
    narrower = {
        "namespaces or selectors": not scope.within(Reach.of(strategy)),
        "states": states and states.isdisjoint(trigger.states),
        "conditions": args.conditions,
        "reasons": args.reasons,
        "exitCodes": args.exit_codes,
        "owner kinds": args.owner_kinds.include or excluded - trigger.spared,
        "minReplicas": strategy.name == FAILED and strategy.evictor.min_replicas > 1,
    }
    return [name for name, applies in narrower.items() if applies]


def convert_triggers(strategies: list[Strategy], scope: Reach, draft: Draft) -> None:
    """Sets each trigger that a strategy allows throughout the scope."""
    for name, trigger in _TRIGGERS.items():
        amounts = []
        for strategy in (each for each in strategies if each.name == name):
            skipped = f"{strategy.title} is not converted"
            if filters := _filters(strategy, trigger, scope):
                draft.note(
                    f"{skipped}: {trigger.key} has no filter for its {listed(filters)}, and would "
                    "touch more pods. Keep the descheduler for it, or set that key yourself."
                )
            elif (amount := trigger.amount(strategy.args)) is None:
                draft.note(f"{skipped}: it gives no value for {trigger.key}.")
            else:
                # To us 0 means off.
                amounts.append(max(amount, 1))
        if amounts:
            draft.set(trigger.key, trigger.write(min(amounts)), f"{name}: {trigger.difference}")
