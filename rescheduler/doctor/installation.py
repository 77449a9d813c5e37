"""Checks of what is installed: the CRDs, the service's rights, and its webhook."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.decoding.wire import Json
from rescheduler.cluster.records.namespaces import WireNamespace
from rescheduler.config.policy import Policy
from rescheduler.doctor.finding import Finding
from rescheduler.kube.client import Api
from rescheduler.kube.failures import ApiError
from rescheduler.kube.installed import NAME, NAMESPACE, REGISTRATION, find_namespace
from rescheduler.kube.permissions import Account, Right, lacking, own_user, served
from rescheduler.service.rights import every_right, is_read_only, to_observe
from rescheduler.webhook.registration import probe_scope, probed_namespaces

APPLY = "Install or upgrade the chart, or run `kubectl apply -k k8s` (or `k8s/read-only`)."


class Installation(NamedTuple):
    """Where the service is installed, its ServiceAccount if that exists, and what that may do."""

    namespace: str
    account: Account | None
    read_only: bool = False

    @property
    def pods(self) -> str:
        """The command that lists the replicas."""
        return f"`kubectl -n {self.namespace} get pods -l app.kubernetes.io/name={NAME}`"

    async def lacking(self, api: Api, rights: Iterable[Right]) -> list[Right]:
        """Returns those of `rights` that the account lacks, or that we lack if there is none."""
        # Anyone may ask about their own rights.
        other = self.account and self.account.user != await own_user(api)
        return await lacking(api, rights, self.account if other else None)


async def find(api: Api) -> Installation:
    """Finds the installation. An account that we may not look for is taken to exist."""
    namespace = await find_namespace(api)
    stored = await _find_if_allowed(api, kinds.SERVICE_ACCOUNT.path(namespace, NAME))
    if stored is None:
        return Installation(namespace, None)
    found = Installation(namespace, Account(namespace, NAME))
    # The check of its permissions reports it if we may not ask.
    with suppress(ApiError):
        # With a webhook, an account that cannot move pods is a fault.
        if await api.find(REGISTRATION) is None:
            return found._replace(read_only=await is_read_only(partial(found.lacking, api)))
    return found


async def _find_if_allowed(api: Api, path: str) -> Json | None:
    """Fetches an object. It is None if absent, and empty if we may not read it."""
    try:
        return await api.find(path)
    except ApiError as error:
        if error.status != 403:
            raise
        return {}


def _client_config(registration: Json | None) -> Json:
    hooks = (registration or {}).get("webhooks")
    return dict(hooks[0]["clientConfig"]) if hooks else {}


async def crds(api: Api) -> Finding:
    """Checks that the cluster serves Moves and Tenants."""
    if absent := [f"{k.plural}.{k.group}" for k in kinds.OURS if not await served(api, k)]:
        fact = f"The cluster does not serve {' or '.join(absent)}."
        return Finding("failed", fact, "Run `kubectl apply -f k8s/crds`.")
    return Finding("ok", f"Moves and Tenants are served as {kinds.MOVE.api_version}.")


async def permissions(api: Api, installation: Installation, policy: Policy) -> Finding:
    """Checks that the service's account has every right that it uses."""
    namespace, account, read_only = installation
    who, scope = f"ServiceAccount {namespace}/{NAME}", policy.scope.namespaces
    rights = to_observe(namespace) if read_only else every_right(namespace, scope)
    if account is None:
        if "url" not in _client_config(await _find_if_allowed(api, REGISTRATION)):
            return Finding("failed", f"{who} does not exist.", APPLY)
        who = "The service runs outside the cluster, and your own account"
    if not (missing := await installation.lacking(api, rights)):
        return Finding("ok", f"{who} has all {len(rights)} rights{' to observe' * read_only}.")
    fact = f"{who} lacks {_listed(missing)}"
    remedy = APPLY if account else "Grant it the rules of k8s/rbac.yaml and rbac-moving.yaml."
    if all(losses := dict.fromkeys(rights[right] for right in missing)):
        return Finding("warning", f"{fact}, so {'; '.join(losses)}.", remedy)
    return Finding("failed", f"{fact}.", remedy)


def _listed(rights: list[Right], most: int = 8) -> str:
    more = f" and {len(rights) - most} more" if len(rights) > most else ""
    return ", ".join(map(str, rights[:most])) + more


async def webhook(api: Api, installation: Installation, policy: Policy) -> Finding:
    """Checks that the API server calls the webhook and gets an answer.

    It sends the same dry-run request without which the service evicts nothing.
    """
    if installation.read_only:
        return Finding("off", "The installation is read-only, so it has none and moves no pod.")
    registration, probed = await api.find(REGISTRATION), probed_namespaces(policy)[0]
    if registration is None:
        fact = f"MutatingWebhookConfiguration {NAME} does not exist, so nothing is evicted."
        return Finding("failed", fact, f"{APPLY} Outside the cluster, give `run` a --webhook-url.")
    reached, pods = _client_config(registration), installation.pods
    if reached and not reached.get("caBundle"):
        fact = "Its registration has no caBundle, which the service fills in as it starts."
        return Finding("failed", fact, f"Check {pods}, and their logs.")
    if await lacking(api, [Right("create", kinds.MOVE, namespace=probed)]):
        fact = f"Cannot be checked: that takes a dry-run `create` on `moves` in {probed}."
        return Finding("failed", fact, "Run doctor as an account with that right.")
    if not (problem := await probe_scope(api, policy)):
        return Finding("ok", "The API server calls it, and it answers.")
    remedy = f"Check that {pods} shows them Ready, and that no firewall or NetworkPolicy keeps "
    remedy += "the API server from their webhook port, which is 8443 unless the chart sets it."
    if "url" in reached:
        remedy = (
            f"Check that the service is ready, and that the API server reaches {reached['url']}"
        )
    return Finding("failed", f"Nothing is evicted: {problem}.", remedy)


async def emergency_stop(api: Api, installation: Installation) -> Finding:
    """Checks whether the emergency stop is set, on kube-system or on our own namespace."""
    for name in dict.fromkeys((NAMESPACE, installation.namespace)):
        listed = await api.get(kinds.NAMESPACE.path(), fieldSelector=f"metadata.name={name}")
        for item in listed["items"]:
            if stop := msgspec.convert(item, WireNamespace).record().paused:
                remedy = f"To go on, run `kubectl annotate namespace {name} {well_known.PAUSED}-`."
                return Finding("warning", f"No pod moves: namespace {name} has {stop}.", remedy)
    return Finding("ok", "The emergency stop is not set.")
