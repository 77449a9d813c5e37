"""Checks of what is measured: Prometheus, and how much of the traffic a plan can use."""

from collections import defaultdict

from rescheduler.cluster.records.telemetry import End, Traffic, byte_rate
from rescheduler.cluster.store.snapshot import EVERYWHERE, Snapshot
from rescheduler.config.policy import Policy
from rescheduler.doctor.finding import Finding
from rescheduler.planner import unknown_ends
from rescheduler.telemetry.cadvisor import CPU_SERIES
from rescheduler.telemetry.pause import find_pauses
from rescheduler.telemetry.prometheus import QueryError, query

# Some bytes always belong to Jobs that have ended, or to workloads that have been deleted.
_GOOD_SHARE, _LEAST_SHARE = 0.9, 0.5
_EXAMPLES = 3


async def prometheus(policy: Policy) -> Finding:
    """Checks that Prometheus answers a query, if one is configured, and that its matchers match."""
    if not policy.prometheus.url:
        return Finding("off", "prometheus.url is not set.")
    try:
        await query(policy.prometheus, "vector(1)")
    except QueryError as error:
        remedy = (
            "If only the cluster can reach that address or has its credential files, use "
            "`kubectl port-forward`, and give doctor a --config with the local address."
        )
        return Finding("failed", f"{error}.", remedy)
    if policy.prometheus.matchers:
        return await _matchers(policy)
    return Finding("ok", "It answers queries.")


async def _matchers(policy: Policy) -> Finding:
    """Checks that the matchers are valid, and that they leave some of the kubelets' series."""
    matchers = policy.prometheus.matchers
    try:
        answer = await query(policy.prometheus, f"count({matchers.selector(CPU_SERIES)})")
    except QueryError as error:
        return Finding("failed", f"{error}.", "Check prometheus.matchers.")
    if answer.rows:
        return Finding("ok", f"It answers queries, and has measured use for {{{matchers}}}.")
    return Finding(
        "warning",
        f"It answers queries, but has no {CPU_SERIES} for {{{matchers}}}.",
        "Check prometheus.matchers against that series' labels. Until then measured use comes "
        "from the metrics API, if there is one.",
    )


async def pause_when(policy: Policy) -> Finding:
    """Checks that `pauseWhen` can be answered, and says whether it holds moves back now."""
    if not policy.pause_queries:
        return Finding("off", "pauseWhen is not set.")
    try:
        found = await find_pauses(policy)
    except QueryError as error:
        remedy = "No move starts until it is. Try the query in Prometheus."
        return Finding("failed", f"It cannot be answered: {error}.", remedy)
    if found:
        where = "anywhere" if EVERYWHERE in found else f"in {', '.join(sorted(found))}"
        remedy = f"No move starts {where} until it finds nothing."
        return Finding("warning", f"{found[min(found)]}.", remedy)
    return Finding("ok", "It finds nothing, so moves may start.")


def source(traffic: Traffic) -> Finding | None:
    """Checks the traffic source. Returns None if there are current flows for `mapping` to check."""
    if traffic.state == "off":
        return Finding("off", "No source is set, so plans take no account of traffic.")
    if traffic.state != "fresh":
        return Finding("failed", f"The data is {traffic.state}.", _warnings(traffic))
    if not traffic.flows:
        fact = f"Every rate from {traffic.source} is 0."
        return Finding("warning", fact, "Check that the source sees the pods' traffic.")
    return None


def mapping(snapshot: Snapshot) -> Finding:
    """Checks what share of the traffic's bytes maps to workloads of this cluster."""
    traffic, unknown = snapshot.traffic, unknown_ends(snapshot)
    lost: dict[End, float] = defaultdict(float)
    for flow in traffic.flows:
        if end := next((each for each in (flow.source, flow.destination) if each in unknown), None):
            lost[end] += flow.bytes_per_second
    total = sum(flow.bytes_per_second for flow in traffic.flows)
    share = max(1 - sum(lost.values()) / total, 0.0)
    fact = f"{share:.0%} of {byte_rate(total)} from {traffic.source} maps to workloads."
    if share >= _GOOD_SHARE:
        return Finding("warning" if traffic.warnings else "ok", fact, _warnings(traffic))
    heaviest = sorted(lost, key=lambda end: (-lost[end], end))[:_EXAMPLES]
    names = ", ".join(f"{end.namespace}/{end.name} ({byte_rate(lost[end])})" for end in heaviest)
    remedy = (
        "Each end must be namespace/name of a pod or workload of this cluster: check the traffic "
        "file or traffic.labels, and set prometheus.matchers if the store holds other clusters."
    )
    fact += f" The heaviest unknown ends: {names}."
    return Finding("warning" if share >= _LEAST_SHARE else "failed", fact, remedy)


def _warnings(traffic: Traffic) -> str:
    return " ".join(f"{each[0].upper()}{each[1:]}." for each in traffic.warnings)
