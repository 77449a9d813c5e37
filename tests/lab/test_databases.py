"""A real etcd and a real Patroni under clients that keep writing, while their members move."""

from collections import Counter

import pytest

from rescheduler.sandbox import until
from rescheduler.sandbox.programs import locate
from rescheduler.sandbox.service import Service, configure
from tests.kit.command import command
from tests.kit.groups import ALLOWED
from tests.kit.service import at_rest, quick, steering_works
from tests.lab import images, volumes
from tests.lab.cluster import Lab
from tests.lab.databases import MEMBERS, Etcd, Patroni, account

OLD, NEW = ("n1", "n2", "n3"), ("n4", "n5")
PATIENCE = 300
# The defaults, but for the waits: a member that is back serves for 5 s before the next one goes.
CONFIG = quick(**ALLOWED, interval="1s", minPodAge="5s", moves={"probation": "5s"})


@pytest.fixture(scope="module")
async def lab():
    etcd = await locate("etcd")
    async with Lab(nodes=len(OLD + NEW), link_mbits=1000) as running:
        volumes.install_driver(running)
        await running.load_image(images.databases(running.folder, etcd))
        await running.install()
        yield running


class Stage:
    """What a database goes through from now on."""

    @classmethod
    async def begin(cls, database):
        stage = cls()
        stage.database, stage._first = database, len(await steady(database))
        stage._term = await database.term()
        stage.leader = (await database.leader())["metadata"]["name"]
        return stage

    async def end(self, title):
        answers = await steady(self.database)
        acknowledged = {int(x.split()[1]) for x in answers if x.startswith("acknowledged")}
        self.lost = acknowledged - await self.database.stored()
        self.failed = [x for x in answers[self._first :] if x.startswith("failed")]
        self.elections = await self.database.term() - self._term
        print(
            f"\n{title}, {self.database.name}: {len(answers) - self._first} writes, "
            f"{len(self.failed)} failed, {len(self.lost)} lost, {self.elections} elections"
        )


async def steady(database):
    """Waits until all members serve and 20 further writes in a row succeed. Returns all answers."""
    await database.lab.ready(database.namespace, MEMBERS, f"app={database.name}")
    before = len(await database.answers())

    async def writing():
        answers = await database.answers()
        last = [each.split()[0] for each in answers[before:][-20:]]
        return last == ["acknowledged"] * 20 and await database.leader() and answers

    return await until(writing, PATIENCE, f"{database.name} to take writes")


async def nodes_of(database):
    return sorted(pod["spec"].get("nodeName", "") for pod in await database.members())


def stopped(moves, database):
    """The members that these Moves stopped, in order."""
    own = (m for m in moves if m.spec.pod.startswith(database.name) and m.status.disrupted)
    return [move.spec.pod for move in sorted(own, key=lambda move: move.started)]


async def move_followers(lab, service, databases):
    """All members share a node, until two more are opened."""
    stages = [await Stage.begin(each) for each in databases]
    await lab.kubectl("uncordon", *OLD)

    async def apart():
        return all([await nodes_of(each) == list(OLD) for each in databases])

    await until(apart, PATIENCE, "the members to part")
    moves = await at_rest(service)
    for stage in stages:
        await stage.end("Followers moved")
        assert (stage.lost, stage.failed, stage.elections) == (set(), [], 0)
        followers = stopped(moves, stage.database)
        assert len(followers) == MEMBERS - 1 and stage.leader not in followers


@pytest.mark.parametrize("way", ["rescheduler", "kubectl"])
async def test_followers_move_unnoticed_and_a_drain_moves_each_leader_last_and_once(lab, way):
    await lab.kubectl("uncordon", OLD[0])
    await lab.kubectl("cordon", *OLD[1:], *NEW)
    await configure(lab, CONFIG)
    async with lab.namespace(way) as space:
        await lab.add(*account(space))
        databases = Etcd(lab, space), Patroni(lab, space)
        for each in databases:
            await each.start(client_on=NEW[-1])
        async with Service(lab) as service:
            await steering_works(lab)
            await move_followers(lab, service, databases)
            stages = [await Stage.begin(each) for each in databases]
            await lab.kubectl("cordon", *OLD)
            await lab.kubectl("uncordon", *NEW)
            if way == "rescheduler":
                status, *said = await command("drain", *OLD, "--kubeconfig", lab.kubeconfig)
                assert status == 0, said
                drained = [move for move in await at_rest(service) if move.spec.trigger == "drain"]
                await lab.kubectl("annotate", "node", *OLD, "rescheduler.io/drain-")
        if way == "kubectl":
            await lab.kubectl("drain", *OLD, f"--timeout={PATIENCE}s")
        for stage in stages:
            await stage.end(f"Drained by {way}")
            assert set(await nodes_of(stage.database)) <= set(NEW)
            assert not stage.lost
            if way == "rescheduler":
                order = stopped(drained, stage.database)
                assert (set(Counter(order).values()), order[MEMBERS - 1 :]) == ({1}, [stage.leader])
                assert stage.elections == 1
