"""A cluster around the use of Google's jobs over ten days. The rest of it is made up.

The first week is history, and the two days after it are the future by which a plan is judged.
"""

import random
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rescheduler.sandbox import Series
from rescheduler.sandbox.objects import deployment, flatten, namespace, node
from rescheduler.telemetry.cadvisor import CPU_SERIES, MEMORY_SERIES

ROW, DAY = 300, 86400
WEEK, FUTURE = 7 * DAY, 2 * DAY
CORES, GIBIBYTES, HOT = 16, 64, 0.8


class Job(NamedTuple):
    namespace: str
    name: str
    replicas: int
    # Of one pod, for each five minutes.
    cores: np.ndarray
    gibibytes: np.ndarray


def jobs(folder, seed):
    rng = random.Random(seed)
    cpu, memory = (
        np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1).T / 100
        for name in ("cpu", "memory")
    )
    found = []
    for j, (used, held) in enumerate(zip(cpu, memory, strict=True)):
        size, replicas = rng.choice([4, 8, 16]), rng.choice([1, 2, 3, 3, 4, 6])
        found.append(Job(f"team{j % 8}", f"job{j}", replicas, used * size, held * size * 2))
    return found


def cluster(jobs, seed, used=0.58, requested=0.8):
    """Each pod is on the least requested node, with replicas apart. Requests only guess at use."""
    rng, week = random.Random(seed), WEEK // ROW
    replicas = np.array([job.replicas for job in jobs])
    means = np.array([(job.cores[:week].mean(), job.gibibytes[:week].mean()) for job in jobs])
    count = round(replicas @ means[:, 0] / used / CORES)
    asks = means * [[rng.lognormvariate(0, 0.6) * (rng.random() >= 0.1)] for _ in jobs]
    asks *= requested * count * CORES / (replicas @ asks[:, 0])
    asks = np.ceil(asks.clip(max=[CORES / 2, GIBIBYTES / 2]) * [1000, 1024]).astype(int)
    names = [f"n{n:03}" for n in range(count)]
    objects = [
        node(name, CORES, f"{GIBIBYTES}Gi", zone="abc"[n % 3]) for n, name in enumerate(names)
    ]
    objects += [namespace(name) for name in sorted({job.namespace for job in jobs})]
    taken = {name: np.zeros(2, int) for name in names}
    for j in np.argsort(-asks[:, 0], kind="stable"):
        job, on = jobs[j], []
        for _ in range(job.replicas):
            rng.shuffle(names)
            room = [
                n for n in names if (taken[n] + asks[j] <= [CORES * 1000, GIBIBYTES * 1024]).all()
            ]
            on.append(min(room, key=lambda n: (n in on, taken[n][0] * bool(asks[j, 0]))))
            taken[on[-1]] += asks[j]
        sizes = (f"{asks[j, 0]}m", f"{asks[j, 1]}Mi") if asks[j, 0] else (None, None)
        objects.append(deployment(job.name, on, job.namespace, *sizes))
    return flatten(objects)


def series(jobs, objects, seconds=WEEK):
    """cAdvisor's series of the first `seconds`, which end now.

    Until the week's last day, the pods have other names.
    """
    by_name = {job.name: job for job in jobs}
    for pod in (each for each in objects if each["kind"] == "Pod"):
        job, name = by_name[pod["metadata"]["labels"]["app"]], pod["metadata"]["name"]
        spent = np.concatenate([[0], np.cumsum(job.cores) * ROW]).tolist()
        held = (job.gibibytes * 2**30).tolist()

        def counter(t, spent=spent):
            row, rest = divmod((t + seconds) / ROW, 1)
            return spent[int(row)] * (1 - rest) + spent[int(row) + 1] * rest

        def gauge(t, held=held):
            return held[int((t + seconds) / ROW)]

        names = f"{job.name}-5d8c7b6f94-{name[-5:]}", name
        for each, (start, end) in zip(names, pairwise([0, WEEK - DAY, seconds]), strict=True):
            labels = {"namespace": job.namespace, "pod": each, "container": "main"}
            life = {"start": start - seconds, "end": end - seconds}
            yield Series(CPU_SERIES, labels, values=counter, **life)
            yield Series(MEMORY_SERIES, labels, values=gauge, **life)


class Future(NamedTuple):
    """Node-hours: above `HOT` of the CPU, above all of it, and above all of the memory."""

    hot: float
    overloaded: float
    out_of_memory: float
    nodes: int


def future(jobs, objects, start=WEEK, seconds=FUTURE):
    by_name, rows = {job.name: job for job in jobs}, slice(start // ROW, (start + seconds) // ROW)
    loads = {}
    for pod in (each for each in objects if each["kind"] == "Pod"):
        job, where = by_name[pod["metadata"]["labels"]["app"]], pod["spec"].get("nodeName")
        assert where, f"{pod['metadata']['name']} is on no node"
        use = np.array([job.cores[rows] / CORES, job.gibibytes[rows] / GIBIBYTES])
        loads[where] = loads.get(where, 0) + use
    cpu, memory = np.stack(list(loads.values()), axis=1)
    hours = (float(each.sum()) * ROW / 3600 for each in (cpu > HOT, cpu > 1, memory > 1))
    return Future(*hours, len(loads))
