"""Use over days: as profiles for the planner, and as cAdvisor's series for a real Prometheus."""

import time
from array import array
from itertools import accumulate

from rescheduler.cluster.records.profiles import MIB, PART, PARTS, Profiles, family, part_at
from rescheduler.sandbox import Series
from rescheduler.telemetry.cadvisor import CPU_SERIES, MEMORY_SERIES
from tests.kit.cases import pods_of

DAY = PARTS * PART


def at(*parts, high, low=0):
    """Millicores for each part of the day."""
    return [high if part in parts else low for part in range(PARTS)]


def profile(millicores, mebibytes=64):
    return array(
        "i", [*([millicores] * PARTS if isinstance(millicores, int) else millicores), mebibytes]
    )


def profiled(*uses, days=(7,) * PARTS, **more):
    """Each use is a workload's objects, and then the arguments of `profile`."""
    pods = {
        f"{pod['metadata']['namespace']}/{family(pod['metadata']['name'])}": profile(*use)
        for workload, *use in uses
        for pod in pods_of(workload)
    }
    return Profiles(pods, days=days, **more)


def counter(millicores):
    """The CPU-seconds of a daily pattern, by the seconds from now."""
    now, before = time.time(), [0, *accumulate(each * PART / 1000 for each in millicores)]

    def seconds(t):
        days, part = (now + t) // DAY - now // DAY + 40, part_at(now + t)
        return days * before[-1] + before[part] + (now + t) % PART * millicores[part] / 1000

    return seconds


def daily(pod, millicores, mebibytes=64, start=-2 * DAY, end=0, **labels):
    """One container's series, which repeat each day."""
    labels = {"namespace": "default", "pod": pod, "container": "main"} | labels
    return [
        Series(CPU_SERIES, labels, values=counter(millicores), start=start, end=end),
        Series(MEMORY_SERIES, labels, value=mebibytes * MIB, start=start, end=end),
    ]
