"""Names all that holds a pod, and the settings that would free it.

A setting is offered only after the pod has been judged anew under it, and found free.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from rescheduler.cluster.well_known import ALLOW_DOWNTIME, EVICT
from rescheduler.config.policy import Scope
from rescheduler.config.scope import InScope
from rescheduler.config.values import Duration
from rescheduler.planner.eligibility.facts import Subject
from rescheduler.planner.eligibility.protections import Lasting, Refusal, all_holds, own_holds
from rescheduler.planner.eligibility.storage import as_scratch
from rescheduler.planner.model import Model

# Besides the lasting ones, the protections of which it is worth saying what else holds the pod.
_FIRM = ("unknown-owner", "unmodelled", "leader", "disruption-budget", "only-replica")
_MOST_OFFERED = 2
OPT_IN, DOWNTIME = f'{EVICT}: "true"', f'{EVICT}: "{ALLOW_DOWNTIME}"'
LOCAL_STORAGE = "allow.localStorage: true"


class Change(NamedTuple):
    """A key of the config or an annotation, and what it makes of a pod class."""

    setting: str
    apply: Callable[[Subject], Subject]


def _setting(**keys: object) -> Callable[[Subject], Subject]:
    return lambda subject: subject._replace(policy=replace(subject.policy, **keys))


def _allowing(**keys: object) -> Callable[[Subject], Subject]:
    return lambda subject: _setting(allow=replace(subject.policy.allow, **keys))(subject)


def _scoped(change: Callable[[Scope], Scope]) -> Callable[[Subject], Subject]:
    def apply(subject: Subject) -> Subject:
        scope = change(subject.policy.scope)
        return _setting(scope=scope)(subject)._replace(scope=InScope(scope))

    return apply


def _unlimited(scope: Scope) -> Scope:
    return Scope(scheduler_names=scope.scheduler_names, ignore_taints=scope.ignore_taints)


def changes(subject: Subject, schedulers: Sequence[str]) -> Iterator[Change]:
    """Yields the settings that a config does not have yet, the mildest first."""
    policy, allow = subject.policy, subject.policy.allow
    names = (*policy.scope.scheduler_names, *schedulers)
    listed = _scoped(lambda scope: replace(scope, scheduler_names=names))
    for applies, setting, apply in (
        (
            allow.local_storage is False,
            "allow.localStorage left unset",
            _allowing(local_storage=None),
        ),
        (allow.empty_dir != "always", "allow.emptyDir: always", _allowing(empty_dir="always")),
        (not allow.stateful_sets, "allow.statefulSets: true", _allowing(stateful_sets=True)),
        (
            not allow.persistent_volumes,
            "allow.persistentVolumes: true",
            _allowing(persistent_volumes=True),
        ),
        (True, OPT_IN, lambda each: each._replace(evictable=True)),
        (not allow.local_storage, LOCAL_STORAGE, _allowing(local_storage=True)),
        (not policy.surge, "surge: true", _setting(surge=True)),
        (policy.min_replicas > 1, "minReplicas: 1", _setting(min_replicas=1)),
        (policy.min_pod_age, "minPodAge: 0s", _setting(min_pod_age=Duration(0))),
        (policy.scope != _unlimited(policy.scope), "a wider scope", _scoped(_unlimited)),
        (schedulers, f"scope.schedulerNames: [{', '.join(names)}]", listed),
        (True, DOWNTIME, lambda each: each._replace(evictable=True, stoppable=True)),
    ):
        if applies:
            yield Change(setting, apply)


class Remedies:
    """Tells in full why the protected pods of a model stay."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._told: dict[Hashable, Refusal] = {}
        self._singles: dict[Hashable, list[str]] = {}

    def explained(self, p: int, refusal: Refusal) -> Refusal:
        """Returns a pod's refusal with all else that holds it, and with what would free it."""
        firm = type(refusal) is Lasting or refusal.code in _FIRM
        if not firm or refusal is not self._model.refusals[p]:
            return refusal
        subject, key = self._about(p)
        if key not in self._told:
            reasons = dict.fromkeys(each.reason for each in (refusal, *self._holds(subject, p)))
            parts = filter(None, ("; also, ".join(reasons), self._remedy(subject, p)))
            self._told[key] = Refusal(refusal.code, "; ".join(parts))
        return self._told[key]

    def settings(self, p: int) -> list[str]:
        """Lists the settings of which each alone would free a protected pod."""
        subject, key = self._about(p)
        if key not in self._singles:
            freeing = (each for each in _of(subject) if self._frees(subject, p, [each]))
            self._singles[key] = [each.setting for each in freeing]
        return list(self._singles[key])

    def _about(self, p: int) -> tuple[Subject, Hashable]:
        """Returns a pod's class, and what is equal for the pods of which the same is to be said."""
        model = self._model
        subject = model.facts.subject(model.policy, c := model.class_index(p))
        return subject, (c, own_holds(subject, model.index.pod(p)), p in model.departures)

    def _holds(self, subject: Subject, p: int) -> tuple[Refusal, ...]:
        model = self._model
        waived = model.departures[p].waived if p in model.departures else ()
        found = all_holds(subject, model.index.pod(p))
        return tuple(each for each in found if each.code not in waived)

    def _frees(self, subject: Subject, p: int, made: Sequence[Change]) -> bool:
        for change in made:
            subject = change.apply(subject)
        return not self._holds(subject, p)

    def _remedy(self, subject: Subject, p: int) -> str:
        if singles := self.settings(p):
            if OPT_IN in singles:
                singles.remove(DOWNTIME)
            if LOCAL_STORAGE in singles and (scratch := as_scratch(subject)):
                singles.insert(0, f"{scratch} on its pod template")
                return f"{' or '.join(singles[: _MOST_OFFERED + 1])} lets it move"
            return f"{' or '.join(singles[:_MOST_OFFERED])} lets it move"
        needed = [each for each in _of(subject) if each.setting != "allow.localStorage left unset"]
        if not self._frees(subject, p, needed):
            return ""
        for change in reversed(needed):
            if self._frees(subject, p, rest := [each for each in needed if each is not change]):
                needed = rest
        return f"{' with '.join(each.setting for each in needed)} lets it move"


def _of(subject: Subject) -> list[Change]:
    return list(changes(subject, [name] if (name := subject.foreign_scheduler) else []))
