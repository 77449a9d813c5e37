"""Sends the requests that the phases ask for, and turns what comes back into an answer."""

from rescheduler.cluster import kinds
from rescheduler.cluster.decoding.wire import Json
from rescheduler.cluster.records.moves import Move
from rescheduler.cluster.records.pods import Pod
from rescheduler.errors import UserError
from rescheduler.kube.client import Api
from rescheduler.kube.evictions import Eviction, evict
from rescheduler.kube.failures import ApiError, passes
from rescheduler.moves import edits
from rescheduler.moves.actions import Answer, Request, Verb, Verdict
from rescheduler.moves.lookups import live_nodes, live_owner
from rescheduler.moves.replaced import replaced_mark
from rescheduler.webhook.registration import probe

_EVICTIONS = {
    Eviction.ACCEPTED: Answer(Verdict.DONE),
    Eviction.GONE: Answer(Verdict.CHANGED),
    Eviction.BUDGET: Answer(Verdict.BUDGET, "a PodDisruptionBudget refused the eviction"),
    Eviction.AMBIGUOUS: Answer(Verdict.REFUSED, "more than one PodDisruptionBudget selects it"),
}
_PAUSE_WHEN_THROTTLED = 2.0
_LONGEST_CAUSE = 600


async def send(api: Api, move: Move, request: Request) -> Answer:
    """Sends a request of a Move. It raises no UserError: each is an answer."""
    try:
        # What allowed the step may not hold by the time of a retry, so the phase decides anew.
        return await _send(api.without_retries(), move, *request)
    except UserError as error:
        if not isinstance(error, ApiError):
            return Answer(Verdict.UNKNOWN, str(error))
        if error.throttled:
            return Answer(Verdict.UNKNOWN, str(error), _PAUSE_WHEN_THROTTLED)
        if passes(error):
            return Answer(Verdict.UNKNOWN, str(error))
        # A webhook answers an eviction with 429 to say "not yet", as a budget does.
        not_yet = error.status == 429 and request.verb in (Verb.EVICT, Verb.TRY_EVICTION)
        return Answer(
            Verdict.BUDGET if not_yet else Verdict.REFUSED, error.message[:_LONGEST_CAUSE]
        )


async def _send(api: Api, move: Move, verb: Verb, pod: Pod) -> Answer:
    match verb:
        case Verb.PROBE:
            problem = await probe(api, move.namespace, move.metadata.name)
            return Answer(Verdict.REFUSED if problem else Verdict.DONE, problem)
        case Verb.EVICT | Verb.TRY_EVICTION:
            dry_run = verb is Verb.TRY_EVICTION
            return _EVICTIONS[await evict(api, pod.namespace, pod.name, pod.uid, dry_run=dry_run)]
        case Verb.TRY_REPLACEMENT:
            await _try_replacement(api, move, pod)
            done = True
        case Verb.DETACH:
            done = await edits.detach(api, pod, move.metadata.name, await _mark(api, move, pod))
        case Verb.NOMINATE:
            done = await edits.nominate(api, pod, [(move.spec.target, 100)], prefer=pod.hinted)
        case Verb.GIVE_UP:
            done = await edits.give_up(api, pod)
        case Verb.KEEP:
            done = await edits.keep(api, pod)
        case Verb.REATTACH:
            done = await edits.reattach(api, pod)
    return Answer(Verdict.DONE if done else Verdict.CHANGED)


async def _mark(api: Api, move: Move, pod: Pod) -> tuple[str, str] | None:
    if move.spec.trigger != "drain-assist":
        return None
    node = (await live_nodes(api, {pod.node})).get(pod.node)
    return replaced_mark(node, pod, move.started) if node else None


async def _try_replacement(api: Api, move: Move, pod: Pod) -> None:
    """Creates the pod's replacement as a dry run, and raises if admission refuses it.

    It passes where it can tell nothing: for an owner with no template that we may read, and for an
    account that may not create pods.
    """
    owner = await live_owner(api, move.namespace, pod.owner or pod.detached_from)
    if owner is None:
        return
    try:
        await api.create(kinds.POD.path(move.namespace), _replacement(owner, move), dry_run=True)
    except ApiError as error:
        # The evicted pod will give its share of a quota back. Quotas are checked after all else.
        over_quota = "exceeded quota" in error.message and not pod.detached
        if not over_quota and not error.lacks_right:
            raise


def _replacement(owner: Json, move: Move) -> Json:
    """Builds the pod that a ReplicaSet or StatefulSet would create, but for its name."""
    template, named = owner["spec"]["template"], move.spec.owner
    claims = [each["metadata"]["name"] for each in owner["spec"].get("volumeClaimTemplates") or ()]
    volumes = [each for each in template["spec"].get("volumes") or () if each["name"] not in claims]
    volumes += [
        {"name": name, "persistentVolumeClaim": {"claimName": f"{name}-{move.spec.pod}"}}
        for name in claims
    ]
    reference = {"apiVersion": "apps/v1", "kind": named.kind, "name": named.name, "uid": named.uid}
    marks = {key: template.get("metadata", {}).get(key) for key in ("labels", "annotations")}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "generateName": f"{named.name}-",
            "ownerReferences": [reference | {"controller": True}],
            **marks,
        },
        "spec": template["spec"] | {"volumes": volumes},
    }
