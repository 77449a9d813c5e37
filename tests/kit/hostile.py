"""Arbitrary values for all that a tenant can write and that we read: marks, Moves, quantities."""

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.records.moves import MISSES, RUNNING, WAITING
from rescheduler.sandbox.objects import deployment, disruption_budget, pod
from tests.kit import cases as c
from tests.kit.phrases import manifest

MARKS = (
    *(well_known.MOVE, well_known.PREFERRED, well_known.REQUIRED, well_known.HASH_PUT_ASIDE),
    *(well_known.GATE, well_known.PROBE, well_known.GROUP, well_known.PAUSED, well_known.EVICT),
    *(well_known.STEER_NEW_PODS, well_known.DELETION_COST),
)
_LABELS = ("", "true", "false", "a", "b", "0", "x" * 63, "a.b_c-d", "abc-2", "1e200")
_TEXTS = (
    *_LABELS,
    *(
        ".",
        "..",
        "a/b",
        "../../nodes/a",
        "%",
        "%2F",
        "?watch=true",
        "a,b",
        ",",
        " ",
        "\n",
        "\x1b[2J",
    ),
    *("²", "٣", "🙂", "{", "null", "-1", "9" * 40, "x" * 250, "Deployment/", "Deployment/a/b"),
)
_QUANTITIES = (
    *("0", "1n", "1e-200", "1e200", "1e-7", "9e15", "9007199254740991", "8Ei", "1000E", "0.0001"),
    *("9" * 30, "1" + "0" * 300 + "1", "1e18", "100m", "1Mi"),
)
_DATES = (
    *("2099-01-01T00:00:00Z", "9999-12-31T23:59:59-23:59", "0001-01-01T00:00:00+23:59"),
    *("0000-01-01T00:00:00Z", "1970-01-01T00:00:00Z", "2020-01-01t00:00:00z"),
)
_NUMBERS = (0, 1, -1, 2**31, 2**63 - 1, -(2**63))


class Hostile:
    """Builds objects for one namespace. `victims` are pods of others, for its Moves to name."""

    def __init__(self, rng, namespace, victims):
        self._rng, self._namespace, self._victims = rng, namespace, victims

    def _marks(self, values):
        return {key: self._rng.choice(values) for key in MARKS if self._rng.random() < 0.4}

    def marks(self):
        return {"labels": self._marks(_LABELS), "annotations": self._marks(_TEXTS)}

    def _resources(self, *names):
        return {n: self._rng.choice(_QUANTITIES) for n in names if self._rng.random() < 0.6}

    def _container(self, runs):
        """A pod that runs has asked for little, but its limits can be anything above that."""
        limits = self._resources("cpu", "memory", "ephemeral-storage")
        requests = dict.fromkeys(limits, "0") if runs else {}
        resources = {"requests": requests, "limits": limits}
        return {"containers": [{"name": "main", "image": "app", "resources": resources}]}

    def objects(self, tag):
        rng, namespace = self._rng, self._namespace
        nowhere = {"nodeSelector": {"pool": "none"}}
        limits = [{"type": "Container", "default": {"memory": rng.choice(("-1", "1e200"))}}]
        return [
            pod(f"running-{tag}", "a", namespace, spec=self._container(True), **self.marks()),
            pod(
                f"pending-{tag}",
                None,
                namespace,
                spec=self._container(False) | nowhere,
                **self.marks(),
            ),
            deployment(f"idle-{tag}", [], namespace, spec=self._container(False), **self.marks())[
                0
            ],
            disruption_budget(
                f"budget-{tag}", namespace, min_available=rng.choice((0, 2**31 - 1, "0%"))
            ),
            c.quota(f"{namespace}-limits", self._resources("cpu", "memory", "pods"))
            | {"metadata": {"name": f"quota-{tag}", "namespace": f"{namespace}-limits"}},
            manifest(
                kinds.LIMIT_RANGE, f"range-{tag}", f"{namespace}-limits", spec={"limits": limits}
            ),
        ]

    def move(self):
        """A Move's spec and status. Each field is either true of a victim, or anything at all."""
        rng, victim = self._rng, self._rng.choice(self._victims)
        metadata, [owner] = victim["metadata"], victim["metadata"]["ownerReferences"]

        def text(true):
            return true if rng.random() < 0.6 else (rng.choice(_TEXTS) or "a")[:64]

        spec = {
            "pod": text(metadata["name"]),
            "podUID": text(metadata["uid"]),
            "owner": {key: text(owner[key]) for key in ("kind", "name", "uid")},
            "workload": text(f"Deployment/{metadata['labels']['app']}"),
            "from": text(victim["spec"]["nodeName"]),
            "to": text("b"),
            "tenant": text(f"namespace:{metadata['namespace']}"),
            "method": rng.choice(("surge", "evict")),
            "steering": rng.choice(("nominated", "required", "preferred")),
            "tier": rng.choice(("must", "weighed")),
            "gain": rng.choice((0, -1e308, 1e308)),
            "reason": rng.choice(_TEXTS),
            "approved": rng.random() < 0.7,
            "grouped": rng.random() < 0.5,
        }
        status = {
            "phase": rng.choice((*WAITING, *RUNNING, *MISSES, "Succeeded")),
            "startedAt": rng.choice(_DATES),
            "finishedAt": rng.choice(_DATES),
            "replacement": text(metadata["name"]),
            "replacementUID": text(metadata["uid"]),
            "siblings": rng.sample(_TEXTS, 2),
            "message": rng.choice(_TEXTS),
            "landedOn": text("b"),
            "replicas": rng.choice(_NUMBERS),
            "misses": rng.choice(_NUMBERS),
            "blame": rng.choice(("node", "workload", "namespace")),
            "disrupted": rng.random() < 0.7,
            "traffic": {"before": rng.choice((0, 1e308, -1e308))},
        }
        return spec, status
