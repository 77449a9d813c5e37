"""What other tools and controllers do to the sandbox: evictions, throttling and broken add-ons."""

import asyncio
import contextlib
import json
import ssl
from urllib.parse import urlsplit

from rescheduler.cluster import kinds
from rescheduler.cluster.kinds import Kind
from rescheduler.kube.client import connect
from rescheduler.kube.evictions import evict
from rescheduler.kube.failures import ApiError
from rescheduler.sandbox.discovery import CRD
from tests.kit.phrases import manifest
from tests.kit.service import edit, eventually, same

_FLOW_CONTROL = "flowcontrol.apiserver.k8s.io/v1"
_FLOW_SCHEMA = Kind("FlowSchema", _FLOW_CONTROL, "flowschemas", False)
_LEVEL = Kind("PriorityLevelConfiguration", _FLOW_CONTROL, "prioritylevelconfigurations", False)
ROLLOUTS = f"{kinds.ROLLOUT.plural}.{kinds.ROLLOUT.group}"


def cordon(box, name, cordoned=True):
    return edit(box, kinds.NODE, name, {"spec": {"unschedulable": cordoned}})


async def try_eviction(box, pod, **options):
    """Evicts as another tool would. Returns "" if the pod goes or is gone, and else why not."""
    namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}} | options
    try:
        await box.api.create(kinds.POD.path(namespace, name, "eviction"), body)
    except ApiError as error:
        assert error.status in (404, 429), error
        return error.message if error.status == 429 else ""
    return ""


@contextlib.asynccontextmanager
async def registered(box, kind, name, **fields):
    """Adds an object that would disturb later tests, and deletes it again."""
    await box.add(manifest(kind, name, **fields))
    try:
        yield
    finally:
        path = kind.path(name=name)
        await box.api.delete(path)
        await eventually(same(lambda: box.api.find(path), None), f"{name} to go")


def rollouts_defined(box):
    """Argo's CRD, with no controller. It stores another version, so that reads are converted."""
    kind = kinds.ROLLOUT
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": kind.group,
        "names": {"kind": kind.name, "plural": kind.plural},
        "scope": "Namespaced",
        "versions": [
            {"name": name, "served": True, "storage": name == "v1", "schema": schema}
            for name in ("v1alpha1", "v1")
        ],
    }
    return registered(box, CRD, ROLLOUTS, spec=spec)


async def add_rollout(box, built):
    """Adds what `objects.rollout` built, with the UID that the API server gives the Rollout."""
    rollout, replica_set, *pods = built
    await box.add(rollout)
    stored = await box.api.get(kinds.ROLLOUT.path("default", rollout["metadata"]["name"]))
    replica_set["metadata"]["ownerReferences"][0]["uid"] = stored["metadata"]["uid"]
    await box.add(replica_set, pods)


@contextlib.asynccontextmanager
async def conversion_down(box):
    """The conversion webhook of Rollouts has no Service, so reading one is answered with 500."""
    config = {"service": {"namespace": "default", "name": "absent"}}
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": config}
    down = {"strategy": "Webhook", "webhook": webhook}
    await edit(box, CRD, ROLLOUTS, {"spec": {"conversion": down}})
    try:
        yield
    finally:
        up = {"strategy": "None", "webhook": None}
        await edit(box, CRD, ROLLOUTS, {"spec": {"conversion": up}})


@contextlib.asynccontextmanager
async def evictions_throttled(box):
    """The API server's own flow control answers our account's evictions with 429.

    They get a priority level with no share, whose one seat a request that never ends holds.
    """
    limited = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "lendablePercent": 0}
    level = {"type": "Limited", "limited": limited | {"limitResponse": {"type": "Reject"}}}
    account = {"namespace": "kube-system", "name": "rescheduler"}
    evictions = {"verbs": ["*"], "apiGroups": [""], "resources": ["pods/eviction"]}
    rule = {
        "subjects": [{"kind": "ServiceAccount", "serviceAccount": account}],
        "resourceRules": [evictions | {"namespaces": ["*"]}],
    }
    name = "throttled"
    schema = {"priorityLevelConfiguration": {"name": name}, "matchingPrecedence": 10}
    kubeconfig = await box.kubeconfig_for(*account.values())
    async with (
        registered(box, _LEVEL, name, spec=level),
        registered(box, _FLOW_SCHEMA, name, spec=schema | {"rules": [rule]}),
        connect(kubeconfig) as ours,
        contextlib.AsyncExitStack() as stalled,
    ):

        async def throttled():
            stalled.callback(lambda writer: writer.transport.abort(), await _stall(kubeconfig))
            try:
                await evict(ours.without_retries(), "default", "absent", "absent")
            except ApiError as error:
                return error.throttled
            return False

        async def keep_full():
            """The API server deals its seats anew every ten seconds."""
            while True:
                await throttled()
                await asyncio.sleep(0.2)

        await eventually(throttled, "the API server to throttle")
        keeping = asyncio.create_task(keep_full())
        try:
            yield
        finally:
            keeping.cancel()
            await asyncio.wait([keeping])


async def _stall(kubeconfig):
    """Begins an eviction whose body never comes."""
    config = json.loads(kubeconfig.read_text())
    server = urlsplit(config["clusters"][0]["cluster"]["server"])
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    _, writer = await asyncio.open_connection(server.hostname, server.port, ssl=context)
    head = (
        f"POST {kinds.POD.path('default', 'absent', 'eviction')} HTTP/1.1",
        f"Host: {server.netloc}",
        f"Authorization: Bearer {config['users'][0]['user']['token']}",
        "Content-Type: application/json",
        "Content-Length: 100",
    )
    writer.write("".join(f"{line}\r\n" for line in (*head, "")).encode())
    await writer.drain()
    return writer
