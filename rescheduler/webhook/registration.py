"""The MutatingWebhookConfiguration, and the proof that the API server really calls us."""

import base64
from urllib.parse import urlsplit

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.decoding.wire import Json
from rescheduler.config.policy import Policy
from rescheduler.errors import UserError
from rescheduler.kube.client import Api
from rescheduler.kube.failures import ApiError, passes
from rescheduler.kube.installed import NAME, NAMESPACE, REGISTRATION

# As in k8s/webhook.yaml. One entry takes both pods and probes, so what stops one stops the other.
WEBHOOK: Json = {
    "name": "steer.rescheduler.io",
    "admissionReviewVersions": ["v1"],
    "failurePolicy": "Ignore",
    "sideEffects": "NoneOnDryRun",
    "timeoutSeconds": 2,
    "rules": [
        {"apiGroups": [group], "apiVersions": [version], "operations": ["CREATE"], "resources": r}
        for group, version, r in (
            ("", "v1", ["pods", "pods/eviction"]),
            ("rescheduler.io", "v1alpha1", ["moves"]),
        )
    ],
    "matchConditions": [
        {
            "name": "pod-or-probe",
            "expression": "request.resource.resource == 'pods' || request.dryRun",
        },
        {"name": "outside-our-namespaces", "expression": "!(request.namespace in ['kube-system'])"},
    ],
    "objectSelector": {
        "matchExpressions": [
            {"key": "app.kubernetes.io/name", "operator": "NotIn", "values": ["rescheduler"]}
        ]
    },
}


class Registration:
    """Our MutatingWebhookConfiguration. `url` is for a service that runs outside the cluster."""

    def __init__(self, api: Api, namespace: str, url: str | None) -> None:
        self._api, self._url = api, url
        self._started = False
        self.host = f"{NAME}.{namespace}.svc"
        if url is not None:
            parts = urlsplit(url)
            if parts.scheme != "https" or not parts.hostname:
                raise UserError(f"--webhook-url {url} must have the form https://HOST:PORT")
            self.host = parts.hostname

    async def publish(self, authorities: bytes) -> None:
        """Writes the authorities into its `caBundle`, with the URL if there is one.

        Only a start with a URL creates the object. Deleting it afterwards is a way to stop all
        evictions.
        """
        wanted = {"caBundle": base64.b64encode(authorities).decode()}
        found = await self._api.find(REGISTRATION)
        if found is None and self._url and not self._started:
            webhook = WEBHOOK | {"clientConfig": wanted | {"url": self._url}}
            fresh = {"metadata": {"name": NAME}, "webhooks": [webhook]}
            await self._api.create(kinds.WEBHOOK_REGISTRATION.path(), fresh)
        elif found and found.get("webhooks"):
            present = found["webhooks"][0]["clientConfig"]
            wanted = wanted | {"url": self._url} if self._url else present | wanted
            if wanted != present:
                await self._replace(present, wanted)
        self._started = True

    async def _replace(self, present: Json, wanted: Json) -> None:
        try:
            await self._api.patch(REGISTRATION, client_config_patch(wanted))
        except ApiError as error:
            if wanted.get("url") == present.get("url") or error.status not in (403, 422):
                raise
            raise UserError(
                f"This account may not point the webhook at {self._url}: {error.message}. Have an "
                f"administrator set that clientConfig.url in MutatingWebhookConfiguration {NAME}."
            ) from None


def client_config_patch(client_config: Json) -> list[Json]:
    """Builds the JSON patch that replaces our webhook's address and `caBundle`."""
    return [{"op": "replace", "path": "/webhooks/0/clientConfig", "value": client_config}]


def probed_namespaces(policy: Policy) -> list[str]:
    """Lists the namespaces in which the webhook must answer, if they exist."""
    return [each for each in policy.scope.namespaces if each != NAMESPACE] or ["default"]


async def probe_scope(api: Api, policy: Policy) -> str:
    """Returns "" if the webhook answers for some namespace in scope, or else the first problem."""
    problems = []
    for namespace in probed_namespaces(policy):
        if not (problem := await probe(api, namespace)):
            return ""
        problems.append(problem)
    return problems[0]


async def probe(api: Api, namespace: str, move: str = "") -> str:
    """Checks with a dry-run Move that the API server calls the webhook for this namespace.

    Returns why a new pod there would not be steered, or "". With `move`, the webhook must also
    await that Move's replacement. Nothing is stored.
    """
    dummy = {
        "apiVersion": kinds.MOVE.api_version,
        "kind": kinds.MOVE.name,
        "metadata": {"generateName": "probe-", "labels": {well_known.PROBE: move}},
        "spec": dict.fromkeys(("pod", "podUID", "workload", "from", "to"), "probe")
        | {"owner": dict.fromkeys(("kind", "name", "uid"), "probe")},
    }
    found = await api.find(REGISTRATION)
    if found is None:
        return (
            f"the MutatingWebhookConfiguration {NAME} is missing; apply k8s/ or give --webhook-url"
        )
    rules = (rule for hook in found.get("webhooks") or () for rule in hook.get("rules") or ())
    if not any("pods" in rule["resources"] and "CREATE" in rule["operations"] for rule in rules):
        return f"the MutatingWebhookConfiguration {NAME} has no rule for pods; apply k8s/ again"
    try:
        answer = await api.create(kinds.MOVE.path(namespace), dummy, dry_run=True)
    except ApiError as error:
        if passes(error):
            raise
        # A quota or policy of one namespace must not stop the moves of the others.
        return f"namespace {namespace} does not accept a Move: {error.message}"
    if well_known.PROBE not in (answer["metadata"].get("annotations") or {}):
        return (
            f"the API server got no answer from the webhook for namespace {namespace}; "
            "check that it can reach the webhook's port in time, and that we have rights there"
        )
    return ""
