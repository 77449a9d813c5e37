"""Checks of admission, by dry runs: it must take a detach, and refuse what our policies forbid."""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import NamedTuple

from rescheduler.cluster import kinds
from rescheduler.cluster.kinds import Kind
from rescheduler.cluster.owners import heads_replica_sets
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.config.scope import InScope
from rescheduler.doctor.dry_runs import DryRunApi, ImpersonatingCredentials
from rescheduler.doctor.finding import Finding
from rescheduler.doctor.installation import APPLY, Installation
from rescheduler.kube.client import Api
from rescheduler.kube.failures import ApiError
from rescheduler.kube.installed import NAME, NAMESPACE, REGISTRATION
from rescheduler.kube.permissions import Account, Right, lacking, own_user
from rescheduler.moves.edits import detach

_ADMISSION = "admissionregistration.k8s.io/v1"
_POLICY = Kind("ValidatingAdmissionPolicy", _ADMISSION, "validatingadmissionpolicies", False)
_BINDING = Kind(f"{_POLICY.name}Binding", _ADMISSION, "validatingadmissionpolicybindings", False)
_REQUESTS, _WEBHOOK, _NODES = (f"{NAME}-{part}" for part in ("requests", "webhook", "nodes"))
# The policies that only an account with one of these rights needs. That of release 0.1 has none.
_NEEDED_FOR = {
    _REQUESTS: [Right("create", kinds.POD), Right("delete", kinds.POD)],
    _NODES: [Right("patch", kinds.NODE)],
}
# Admission rules differ by namespace, so a detach is tried in each of up to so many.
_MOST_NAMESPACES = 20


class _Forbidden(NamedTuple):
    """A request that one of our policies must refuse."""

    policy: str
    what: str
    send: Callable[[], Awaitable[object]]


def sample_pods(snapshot: Snapshot, policy: Policy) -> list[Pod]:
    """Picks one pod that could be detached from each of some namespaces in scope."""
    scope, found = InScope(policy.scope), dict[str, Pod]()
    for pod in snapshot.pods.values():
        namespace = snapshot.namespaces.get(pod.namespace)
        if pod.namespace in found or pod.namespace == NAMESPACE or namespace is None:
            continue
        creator = pod.owner and snapshot.replica_sets.get(f"{pod.namespace}/{pod.owner.name}")
        owned = creator and creator.owner and heads_replica_sets(creator.owner)
        in_scope = scope.namespace(namespace) and scope.pod(pod.labels)
        free = not (pod.pin or namespace.pin or pod.move)
        if owned and pod.serving and in_scope and free:
            found[pod.namespace] = pod
    return [found[name] for name in sorted(found)[:_MOST_NAMESPACES]]


async def _impersonated(api: Api, account: Account | None) -> str | None:
    """Returns whom to impersonate to act as the account: "" if we are it, None if we may not."""
    if account is None or account.user == await own_user(api):
        return ""
    right = Right("impersonate", kinds.SERVICE_ACCOUNT, "", account.namespace, account.name)
    return None if await lacking(api, [right]) else account.user


async def detaching(
    credentials: ImpersonatingCredentials, installation: Installation, pods: list[Pod]
) -> Finding:
    """Checks that admission takes the patch by which a surge detaches each of these pods."""
    api = DryRunApi(credentials)
    user = await _impersonated(api, installation.account)
    admitted, refused = 0, dict[str, ApiError]()
    with credentials.acting_as(user or ""):
        for pod in pods:
            try:
                admitted += await detach(api, pod, "doctor")
            except ApiError as error:
                if error.lacks_right and user is None:
                    raise
                refused[pod.key] = error
    as_service = user is not None and installation.account is not None
    who = "the service's account" if as_service else "your own account"
    if refused:
        key, first = next(iter(refused.items()))
        fact = (
            f"As {who}, a detach is refused in {len(refused)} of {len(refused) + admitted} "
            f"namespaces tried, so no pod there can surge. For {key}: {first.message}"
        )
        remedy = (
            "If that names a missing right or an ownerRef, as on OpenShift, apply this release's "
            "roles and policies. Otherwise exempt the service's account from the rule that it "
            "names, or set `surge: false`."
        )
        return Finding("warning" if admitted or user is None else "failed", fact, remedy)
    if not admitted:
        return Finding("off", "No running pod of a ReplicaSet is in scope, so none was tried.")
    tried = pods[0].key if len(pods) == 1 else f"a pod in each of {admitted} namespaces"
    return Finding("ok", f"As {who}, a dry run of detaching {tried} is admitted.")


def _forbidden(api: DryRunApi, namespace: str, pods: list[Pod]) -> Iterator[_Forbidden]:
    lease = {"metadata": {"name": f"{NAME}-doctor"}}
    create = partial(api.create, kinds.LEASE.path(namespace), lease)
    yield _Forbidden(_REQUESTS, "create any Lease", create)
    rules = [{"op": "add", "path": "/webhooks/0/rules/0/resources/-", "value": "secrets"}]
    yield _Forbidden(_WEBHOOK, "widen its webhook", partial(api.patch, REGISTRATION, rules))
    for pod in pods[:1]:
        path = kinds.POD.path(pod.namespace, pod.name)
        yield _Forbidden(_REQUESTS, "delete a pod", partial(api.delete, path))
        label = {"metadata": {"labels": {"rescheduler.io/doctor": "trial"}}}
        yield _Forbidden(NAME, "rewrite a pod", partial(api.patch, path, label))
        node = kinds.NODE.path(name=pod.node)
        yield _Forbidden(_NODES, "relabel a node", partial(api.patch, node, label))


async def policies(
    credentials: ImpersonatingCredentials, installation: Installation, pods: list[Pod]
) -> Finding:
    """Checks that the admission policies hold the service's account, by trying what they forbid.

    A policy that cannot be tried is read.
    """
    api, account = DryRunApi(credentials), installation.account
    if account is None:
        return Finding("off", "The service has no ServiceAccount for them to hold.")
    needed = [NAME, _WEBHOOK]
    for name, rights in _NEEDED_FOR.items():
        if await installation.lacking(api, rights) != rights:
            needed.append(name)
    admitted, held = list[_Forbidden](), set[str]()
    if (user := await _impersonated(api, account)) is not None:
        with credentials.acting_as(user):
            for trial in _forbidden(api, installation.namespace, pods):
                try:
                    await trial.send()
                    admitted.append(trial)
                except ApiError as error:
                    if f"{_POLICY.name} '{trial.policy}'" in error.message:
                        held.add(trial.policy)
    remedy = (
        f"{APPLY} The policies name the account, so choose a namespace only by the chart's value."
    )
    if admitted:
        names = ", ".join(dict.fromkeys(trial.policy for trial in admitted))
        fact = f"The service's account can {', and '.join(trial.what for trial in admitted)}."
        return Finding("failed", f"{fact} Not in force: {_POLICY.name} {names}.", remedy)
    if not (untried := [name for name in needed if name not in held]):
        return Finding("ok", "As the service's account, dry runs of what they forbid are refused.")
    if absent := [name for name in untried if not await _binds(api, name, account)]:
        fact = f"Missing, unbound or for another account: {_POLICY.name} {', '.join(absent)}."
        return Finding("failed", fact, remedy)
    fact = f"They are bound, and name the service's account. Read, not tried: {', '.join(untried)}."
    return Finding("ok", fact)


async def _binds(api: Api, name: str, account: Account) -> bool:
    """Returns whether a policy names the account, and has a binding that denies."""
    policy, binding = [await api.find(kind.path(name=name)) for kind in (_POLICY, _BINDING)]
    if policy is None or binding is None:
        return False
    conditions = policy["spec"].get("matchConditions") or ()
    names_it = any(f"'{account.user}'" in each["expression"] for each in conditions)
    return names_it and "Deny" in binding["spec"]["validationActions"]
