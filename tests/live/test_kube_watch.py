import asyncio
from contextlib import asynccontextmanager

import msgspec
import pytest

from rescheduler.cluster.kinds import CONFIG_MAP, NODE
from rescheduler.cluster.store import limits
from rescheduler.errors import UserError
from rescheduler.kube import informers
from rescheduler.kube import watch as watching
from rescheduler.kube.client import connect
from rescheduler.kube.watch import Watch, list_pages
from rescheduler.sandbox import until
from rescheduler.sandbox.objects import node


class InformerCache:
    def __init__(self):
        self.objects = {}
        self.begun = self.committed = 0

    def begin(self):
        self.begun += 1
        self.staged = {}

    def listed(self, item):
        self.staged[name_of(item)] = msgspec.json.decode(item)

    def commit(self):
        self.committed += 1
        self.objects = self.staged

    def put(self, item):
        self.objects[name_of(item)] = msgspec.json.decode(item)

    def drop(self, item):
        del self.objects[name_of(item)]


def name_of(item):
    return msgspec.json.decode(item)["metadata"]["name"]


def maps(names, **data):
    return [
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}
        for name in names
    ]


@asynccontextmanager
async def mirrored(api, **options):
    informers = InformerCache()
    watch = Watch(api, CONFIG_MAP, informers, namespace="default", **options)
    async with asyncio.TaskGroup() as tasks:
        running = tasks.create_task(watch.run())
        yield watch, informers
        running.cancel()


async def test_a_list_comes_in_pages(box, monkeypatch):
    monkeypatch.setattr(watching, "PAGE_SIZE", 2)
    await box.add(maps("abcde"))
    pages = list_pages(box.api, CONFIG_MAP, namespace="default", field_selector="metadata.name!=c")
    assert [[name_of(item) for item in page] async for page in pages] == [["a", "b"], ["d", "e"]]


async def test_changes_arrive_and_a_line_may_pass_4_mib(box):
    await box.add(maps("ab"))
    async with mirrored(box.api) as (watch, informers):
        assert not watch.synced
        await until(lambda: watch.synced)
        # JSON spends six bytes on each of these.
        large = "<" * 900_000
        await box.add(maps("c", text=large))
        await box.api.delete(CONFIG_MAP.path("default", "a"))
        await until(lambda: informers.objects.keys() == {"b", "c"})
        assert informers.objects["c"]["data"]["text"] == large
        assert informers.committed == 1


async def test_a_quiet_watch_stays_synced_and_a_dead_one_resumes(box, relay):
    await box.add(maps("a"))
    async with connect(relay.kubeconfig) as api, mirrored(api, silence=2.5) as (watch, informers):
        await until(lambda: watch.synced)
        for _ in range(30):
            await asyncio.sleep(0.1)
            assert watch.synced

        relay.freeze()
        await box.add(maps("b"))
        await box.api.delete(CONFIG_MAP.path("default", "a"))
        await until(lambda: not watch.synced)
        assert "did not answer" in str(watch.error)
        assert watch.age > 2

        relay.thaw()
        await until(lambda: watch.synced)
        assert (list(informers.objects), informers.committed, watch.error) == (["b"], 1, None)


async def test_after_a_410_a_new_list_drops_what_vanished(box, relay, monkeypatch):
    """One restart serves both cases: a watch that resumes, and a list between two pages."""
    monkeypatch.setattr(watching, "PAGE_SIZE", 2)
    monkeypatch.setattr(watching, "MAX_BACKOFF", 0.5)
    await box.add(maps("abc"))
    async with connect(relay.kubeconfig) as api, mirrored(api) as (resuming, first):
        await until(lambda: resuming.synced)
        expired = asyncio.Event()

        class Pausing:
            urgent = box.api.urgent

            async def get_raw(self, path, **params):
                if params["continue"]:
                    await expired.wait()
                return await box.api.get_raw(path, **params)

        async with mirrored(Pausing()) as (listing, second):
            await until(lambda: second.begun and second.staged)
            relay.freeze()
            await box.api.delete(CONFIG_MAP.path("default", "a"))
            await box.expire_watches()
            expired.set()
            relay.thaw()
            await until(lambda: first.committed == 2 and resuming.synced and listing.synced)

    assert list(first.objects) == list(second.objects) == ["b", "c"]
    assert (second.begun, second.committed) == (2, 1)


async def test_a_missing_permission_shows_until_it_is_granted(box):
    async def grant(verb):
        await box.kubectl("create", "role", verb, f"--verb={verb}", "--resource=configmaps")
        await box.kubectl(
            "create", "rolebinding", verb, f"--role={verb}", "--serviceaccount=default:default"
        )

    await grant("list")
    kubeconfig = await box.kubeconfig_for("default", "default")
    async with connect(kubeconfig) as api, mirrored(api) as (watch, _):
        await until(lambda: "`watch` on `configmaps`" in str(watch.error))
        assert not watch.synced
        await grant("watch")
        await until(lambda: watch.synced)
        assert watch.error is None


async def test_a_cluster_past_the_limit_is_refused_before_it_is_read(box, monkeypatch):
    await box.add(node("a"), node("b"), node("c"))
    monkeypatch.setitem(limits.MOST, NODE, 2)
    read = []
    for start in (
        informers.InformerCache(box.api).check(),
        informers.read_once(box.api, read.append),
    ):
        with pytest.raises(UserError, match="more than 2 nodes"):
            await start
    assert not read
