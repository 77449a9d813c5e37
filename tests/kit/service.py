"""Driving the real service: a quick config, Moves written by hand, and waits."""

import signal

import msgspec
import yaml

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.records.moves import Move
from rescheduler.config.parse import CONFIG_MAP_KEY
from rescheduler.kube.failures import ApiError
from rescheduler.kube.installed import CONFIG
from rescheduler.sandbox import Series, until
from rescheduler.sandbox.observer import serving
from rescheduler.sandbox.service import configure
from rescheduler.webhook.registration import probe
from tests.kit.detached import is_detached

# Generous, because it is only ever used up by a test that fails.
PATIENCE = 90
QUICK = {
    "interval": "300ms",
    "minPodAge": "0s",
    "budgets": {"cooldown": "0s"},
    "moves": {"soak": "100ms", "probation": "0s"},
}
# No move is worth this price, so the only Moves are those of `order`.
STILL = {"movePrice": 1e9}


def quick(**keys):
    """QUICK with these keys. A section is merged, not replaced."""
    merged = {k: QUICK[k] | v for k, v in keys.items() if isinstance(QUICK.get(k), dict)}
    return QUICK | keys | merged


async def tune(service, **keys):
    """Sets the ConfigMap to `quick(**keys)`, and waits until the service has taken it."""
    stored = await service.box.api.get(CONFIG)
    if stored["data"][CONFIG_MAP_KEY] != yaml.safe_dump(quick(**keys)):
        before = service.log.count("The config has changed")
        await configure(service.box, quick(**keys))
        await eventually(lambda: service.log.count("The config has changed") > before)


async def eventually(predicate, what=""):
    return await until(predicate, PATIENCE, what)


def same(read, wanted):
    """A predicate for `eventually`: the async call `read()` gives `wanted`."""

    async def there():
        return await read() == wanted

    return there


async def cycles(service, count=2):
    """Waits for so many more to end. The second is sure to have begun after this call."""
    goal = await service.metric("cycles_total") + count
    await reaches(service, "cycles_total", lambda value: value >= goal)


async def reaches(service, metric, wanted, **labels):
    async def there():
        value = await service.metric(metric, **labels)
        return wanted(value) if callable(wanted) else value == wanted

    await eventually(there, f"the metric {metric}")


async def at_rest(service):
    """Waits until whole cycles pass with no Move open or made, and returns all Moves."""

    async def still():
        before = await service.moves()
        if any(move.open for move in before):
            return False
        await cycles(service, 3)
        return len(await service.moves()) == len(before)

    await eventually(still, "the service to come to rest")
    return await service.moves()


async def steering_works(box):
    async def answered():
        return not await probe(box.api, "default")

    await eventually(answered, "the API server to call the webhook")


async def restart(service, how=signal.SIGTERM):
    await service.stop(how)
    await service.__aenter__()
    await steering_works(service.box)


async def edit(box, kind, name, patch, namespace="default"):
    return await box.api.patch(kind.path(namespace, name), patch)


async def refusal(api, path, patch):
    """Why the API server would refuse this patch, or ""."""
    try:
        await api.patch(path, patch, dry_run=True)
    except ApiError as error:
        return error.message
    return ""


async def settled(box, app, count):
    """Waits until the app has just so many pods and all are Ready, and returns them."""

    async def there():
        pods = await box.pods("default", app=app)
        return (pods,) if len(pods) == count and all(map(serving, pods)) else None

    return (await eventually(there, f"{count} Ready pods of {app}"))[0]


async def surge_held(box, app="web", to="b"):
    """A move whose replacement is on its target, and is kept from becoming Ready."""
    box.kubelet.holds = lambda pod: True
    move = await in_phase(box, await order(box, app, to), "Landing")

    async def bound():
        return to in await nodes_of(box, app)

    await eventually(bound, "the replacement to be bound")
    return move


async def order(
    box, app, to, method="surge", steering="nominated", namespace="default", planned=True, **spec
):
    """Writes a Move for the app's last pod as the planner writes a group's, so its gain is moot."""
    pod = (await box.pods(namespace, app=app))[-1]
    owner = pod["metadata"]["ownerReferences"][0]
    spec = {
        "pod": pod["metadata"]["name"],
        "podUID": pod["metadata"]["uid"],
        "owner": {key: owner[key] for key in ("kind", "name", "uid")},
        "workload": f"{owner['kind'].replace('ReplicaSet', 'Deployment')}/{app}",
        "from": pod["spec"]["nodeName"],
        "to": to,
        "method": method,
        "steering": steering,
        "tenant": f"namespace:{namespace}",
        "reason": "was ordered by a test",
        "approved": True,
        "grouped": True,
    } | spec
    body = {"apiVersion": kinds.MOVE.api_version, "kind": kinds.MOVE.name}
    body |= {"metadata": {"generateName": f"{app}-"}, "spec": spec}
    if not planned:
        return msgspec.convert(await box.api.create(kinds.MOVE.path(namespace), body), Move)
    body["spec"] = spec | {"approved": False}
    while True:
        made = await box.api.create(kinds.MOVE.path(namespace), body)
        name, version = (made["metadata"][key] for key in ("name", "resourceVersion"))
        vouched = {"metadata": {"resourceVersion": version}, "status": {"phase": "Pending"}}
        try:
            await box.api.patch(kinds.MOVE.path(namespace, name, "status"), vouched)
            break
        except ApiError as error:
            # The service has checked it as hand-written, before it had a status.
            assert error.status == 409
            await box.api.delete(kinds.MOVE.path(namespace, name))
    approved = {"spec": {"approved": spec["approved"]}}
    return msgspec.convert(await box.api.patch(kinds.MOVE.path(namespace, name), approved), Move)


async def reread(box, move):
    path = kinds.MOVE.path(move.namespace, move.metadata.name)
    return msgspec.convert(await box.api.get(path), Move)


async def ended(box, move):
    async def closed():
        current = await reread(box, move)
        return None if current.open else current

    return await eventually(closed, f"{move.key} to end")


async def in_phase(box, move, phase):
    async def there():
        current = await reread(box, move)
        assert current.open or current.phase == phase, current.status
        return current if current.phase == phase else None

    return await eventually(there, f"{move.key} to be {phase}")


async def nodes_of(box, app, namespace="default"):
    return sorted(pod["spec"].get("nodeName", "") for pod in await box.pods(namespace, app=app))


async def uids_of(box, app, namespace="default"):
    return {pod["metadata"]["uid"] for pod in await box.pods(namespace, app=app)}


async def held_pods(box):
    """The names of those that are gated or detached."""
    return [
        pod["metadata"]["name"]
        for pod in await box.pods()
        if pod["spec"].get("schedulingGates")
        or well_known.GATE in pod["metadata"].get("labels", {})
        or is_detached(pod)
    ]


async def events(box, reason):
    return (await box.api.get(kinds.EVENT.path(), fieldSelector=f"reason={reason}"))["items"]


async def requests_counted(box, **labels):
    """As the API server counts them: a write that changes nothing leaves no other trace."""
    parts = ["apiserver_request_total{", *(f'{key}="{value}"' for key, value in labels.items())]
    lines = (await box.api.get_raw("/metrics")).decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if all(part in line for part in parts))


def flow(client, server, rate, namespace="default"):
    """As the agent would export it."""
    ends = {"source": client, "destination": server}
    ends |= {"source_namespace": namespace, "destination_namespace": namespace}
    return Series("rescheduler_traffic_bytes_total", ends, rate=rate)
