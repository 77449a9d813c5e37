"""The PromQL for cAdvisor's series: what pods and nodes use in one part of a day."""

from collections.abc import Callable

from rescheduler.cluster.records.profiles import FAMILIES, OF_A_REVISION, PART, SUFFIX
from rescheduler.config.matchers import Matchers

CPU_SERIES = "container_cpu_usage_seconds_total"
MEMORY_SERIES = "container_memory_working_set_bytes"
_STALL_SERIES = "container_pressure_cpu_waiting_seconds_total"
# The pod's own cgroup has no container name, and would count every container again.
CONTAINERS = 'container!="", container!="POD", pod!="", namespace!=""'
_ROOT = 'id="/"'
# A CronJob names its Jobs by the minutes since 1970.
_OF_A_CRON_JOB = f".+-[23][0-9]{{7}}-{SUFFIX}"
_OF_A_STATEFUL_SET = ".+-[0-9]{1,4}"

# A part is looked at in steps of so many seconds.
STEP = 900
# Its level is the use that was reached in a quarter of them.
_LEVEL = 0.75
# A node stalls if some process waits for a CPU for this share of the time.
_STALLING = 0.25

_Measure = Callable[[str], str]


def by_pod(series: str, *more: str) -> str:
    """Sums containers' series by pod, and by `more` labels."""
    labels = ", ".join(("namespace", "pod", *more))
    # The maximum takes one of the copies that a second scrape job or a restart leaves.
    return f"sum by ({labels}) (max by ({labels}, container) ({series}))"


def _sound(series: str) -> str:
    """Drops what is NaN, negative or infinite."""
    return f"({series} >= 0 < +Inf)"


def _by_family(pods: str) -> str:
    for pattern, ending in FAMILIES:
        # The first pattern that matches wins, and `family` stays empty if none does.
        pods = f'label_join({pods}, "unmatched", "/", "family", "pod")'
        pods = f'label_replace({pods}, "family", "${{1}}{ending}", "unmatched", "/{pattern}")'
    pods = f'label_join({pods}, "unmatched", "/", "family", "pod")'
    pods = f'label_replace({pods}, "family", "$1", "unmatched", "/(.+)")'
    return f"quantile by (namespace, family) (0.5, {pods})"


def _with_node(series: str) -> str:
    """Some scrape configs name the node only in `instance`."""
    joined = f'label_join({series}, "node", ",", "node", "instance")'
    return f'label_replace({joined}, "node", "$1", "node", ",?([^,]+).*")'


def _on_nodes(series: str) -> str:
    return f"sum by (node) ({_sound(by_pod(_with_node(series), 'node'))})"


class PartQueries:
    """The queries for the last `seconds` before the time at which they are asked."""

    def __init__(self, matchers: Matchers, seconds: float = PART) -> None:
        self._select = matchers.selector
        # Prometheus 2 would count a step at the very start of the range.
        self._steps = f"[{seconds - 1:.0f}s:{STEP}s]"

    def _cpu(self, matchers: str, series: str = CPU_SERIES) -> str:
        return f"rate({self._select(series, matchers)}[{STEP}s])"

    def _memory(self, matchers: str) -> str:
        return f"max_over_time({self._select(MEMORY_SERIES, matchers)}[{STEP}s])"

    def _level(self, series: str) -> str:
        return f"quantile_over_time({_LEVEL}, ({series}){self._steps})"

    def _peak(self, series: str) -> str:
        return f"max_over_time(({series}){self._steps})"

    def steps(self) -> str:
        """How many steps have a sample of any pod."""
        sampled = f"last_over_time({self._select(CPU_SERIES, CONTAINERS)}[{STEP - 1}s])"
        return f"count_over_time(count({_sound(sampled)}){self._steps})"

    def pods(self) -> tuple[str, str]:
        """The cores and the bytes of the median pod of each family."""
        lasting = f'{CONTAINERS}, pod!~"{_OF_A_CRON_JOB}"'
        cpu, memory = (_by_family(_sound(by_pod(f(lasting)))) for f in (self._cpu, self._memory))
        return self._level(cpu), self._peak(memory)

    def jobs(self) -> tuple[str, str]:
        """The same of each node's young pods, but for those of Deployments and StatefulSets."""

        def young(measure: _Measure) -> str:
            others = f'{CONTAINERS}, pod!~"{OF_A_REVISION}|{_OF_A_STATEFUL_SET}"'
            of_cron_jobs = measure(f'{CONTAINERS}, pod=~"{_OF_A_CRON_JOB}"')
            older = f"last_over_time({self._select(CPU_SERIES, others)}[{STEP}s] offset 12h)"
            unless = f"{measure(others)} unless on (namespace, pod) {older}"
            return _on_nodes(f"({of_cron_jobs} or ({unless}))")

        return self._level(young(self._cpu)), self._peak(young(self._memory))

    def _whole_nodes(self, series: str = CPU_SERIES) -> str:
        return f"max by (node) ({_with_node(_sound(self._cpu(_ROOT, series)))})"

    def nodes(self) -> str:
        """The cores that each node uses in all. Many scrape configs drop that series."""
        return self._level(self._whole_nodes())

    def system(self) -> str:
        """The cores that each node uses beyond its pods."""
        beyond = f"clamp_min({self._whole_nodes()} - {_on_nodes(self._cpu(CONTAINERS))}, 0)"
        # A pod that starts or ends in a step is partly missing from it.
        return f"quantile_over_time(0.5, {beyond}{self._steps})"

    def stalling(self) -> str:
        """The nodes whose processes wait for a CPU, where the kubelet exports that."""
        return f"{self._level(self._whole_nodes(_STALL_SERIES))} > {_STALLING}"
