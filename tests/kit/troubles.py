"""What goes wrong in real clusters, done to the sandbox: to nodes, by policies and by tenants."""

import asyncio
import contextlib

from rescheduler.cluster import kinds, well_known
from rescheduler.errors import UserError
from rescheduler.kube.evictions import evict
from rescheduler.kube.failures import ApiError
from rescheduler.sandbox.objects import deployment, pod
from rescheduler.sandbox.observer import serving
from tests.kit.cases import PIN
from tests.kit.phrases import manifest
from tests.kit.service import edit, eventually, refusal

_STRATEGIC = "strategic-merge-patch+json"


async def _set_ready(box, path, ready, **status):
    status["conditions"] = [{"type": "Ready", "status": str(ready)}]
    await box.api.request("PATCH", path, {"status": status}, media=_STRATEGIC)


async def set_node_ready(box, name, ready):
    """Its pods go on reading as Ready, as they do until the node controller acts."""
    await _set_ready(box, kinds.NODE.path(name=name, subresource="status"), ready)


async def set_pod_ready(box, found, ready):
    """A pod that is not Ready crash-loops."""
    metadata, state = found["metadata"], {"waiting": {"reason": "CrashLoopBackOff"}}
    container = {"name": "main", "image": "app", "imageID": "", "ready": ready, "restartCount": 1}
    path = kinds.POD.path(metadata["namespace"], metadata["name"], "status")
    await _set_ready(
        box, path, ready, containerStatuses=[container | {"state": {} if ready else state}]
    )


@contextlib.asynccontextmanager
async def crashing_on(box, name, after):
    """Each pod on the node crashes so many seconds after it is Ready. It yields those that have."""
    crashed = {}

    async def crash(found):
        await asyncio.sleep(after)
        with contextlib.suppress(UserError):
            await set_pod_ready(box, found, False)
            crashed[found["metadata"]["uid"]] = found

    async def follow():
        seen = set()
        async with asyncio.TaskGroup() as tasks:
            while True:
                listed = await box.api.get(kinds.POD.path(), fieldSelector=f"spec.nodeName={name}")
                for found in filter(serving, listed["items"]):
                    if found["metadata"]["uid"] not in seen:
                        seen.add(found["metadata"]["uid"])
                        tasks.create_task(crash(found))
                await asyncio.sleep(0.1)

    task = asyncio.create_task(follow())
    try:
        yield crashed
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _refuses(request):
    try:
        await request
    except ApiError:
        return True
    return False


async def pod_security(box, namespace, level):
    """The builders' pods do not meet the level `restricted`."""
    labels = {"pod-security.kubernetes.io/enforce": level}
    await edit(box, kinds.NAMESPACE, namespace, {"metadata": {"labels": labels}})
    trial = {"metadata": {"name": "trial"}, "spec": pod("trial")["spec"]}

    async def in_force():
        refused = await _refuses(box.api.create(kinds.POD.path(namespace), trial, dry_run=True))
        return refused == (level == "restricted")

    await eventually(in_force, "Pod Security to take effect")


@contextlib.asynccontextmanager
async def eviction_webhook_down(box, namespace):
    """A webhook on the namespace's evictions fails closed, since its Service does not exist."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    hook = {
        "name": "guard.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
        "clientConfig": {"service": {"namespace": namespace, "name": "absent"}},
        "rules": [rule | {"resources": ["pods/eviction"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
    }
    kind = kinds.WEBHOOK_REGISTRATION._replace(
        name="ValidatingWebhookConfiguration", plural="validatingwebhookconfigurations"
    )
    await box.add(manifest(kind, namespace, webhooks=[hook]))
    await eventually(lambda: _refuses(evict(box.api, namespace, "any", "any", dry_run=True)))
    yield
    await box.api.delete(kind.path(name=namespace))


def forged_pods(namespace):
    """Pinned pods of a Job that fit nowhere, with marks that we did not make."""
    owner = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "name": "job",
        "uid": "job",
        "controller": True,
    }
    pods = [
        pod(f"forged{i}", None, namespace, cpu=1000, annotations=PIN | {well_known.MOVE: value})
        for i, value in enumerate((".", "..", "a/b", "false", "%"))
    ]
    for each in pods:
        # The garbage collector leaves alone a pod whose owner is of a kind that it does not know.
        each["metadata"]["ownerReferences"] = [owner | {"apiVersion": "batch.example.com/v1"}]
    return pods


def absurd(namespace):
    """A Deployment of no replicas and a gated pod, which both ask for `memory: 1e200`."""
    gated = {
        "labels": {well_known.GATE: "true"},
        "spec": {"schedulingGates": [{"name": well_known.GATE}]},
    }
    return [
        deployment("absurd", [], namespace, memory="1e200")[0],
        pod("absurd", None, namespace, memory="1e200", **gated),
    ]


async def write_move(box, namespace, status=None, **spec):
    """Writes a Move of a pod that need not exist, with any status."""
    names = dict.fromkeys(("pod", "podUID", "from", "to"), "any")
    owner = {"kind": "ReplicaSet", "name": "any", "uid": "any"}
    spec = names | {"owner": owner, "workload": "Deployment/any"} | spec
    body = manifest(kinds.MOVE, "", spec=spec) | {"metadata": {"generateName": "forged-"}}
    made = await box.api.create(kinds.MOVE.path(namespace), body)
    path = kinds.MOVE.path(namespace, made["metadata"]["name"], "status")
    return await box.api.patch(path, {"status": status}) if status else made


async def forge_misses(box, namespace, count=12, **spec):
    future = dict.fromkeys(("startedAt", "finishedAt"), "2099-01-01T00:00:00Z")
    for _ in range(count):
        await write_move(box, namespace, future | {"phase": "Failed", "disrupted": True}, **spec)


async def freeze_unbound_pods(box):
    """A policy refuses every edit of a pod that has no node, and so the lifting of a gate."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"resources": ["pods"]}]},
        "validations": [{"expression": "has(object.spec.nodeName)"}],
    }
    common = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "frozen"}}
    binding = {"policyName": "frozen", "validationActions": ["Deny"]}
    await box.add(
        pod("unbound", cpu=100),
        common | {"kind": "ValidatingAdmissionPolicy", "spec": policy},
        common | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    )
    await eventually(lambda: refusal(box.api, kinds.POD.path("default", "unbound"), {}))
    await box.api.delete(kinds.POD.path("default", "unbound"))
