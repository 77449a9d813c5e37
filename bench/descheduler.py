"""Runs a descheduler binary that the user supplies, for one cycle against the sandbox."""

import asyncio
import json
import shutil
from pathlib import Path

import yaml

from bench.measured import measured
from rescheduler.kube.access import SERVICE_ACCOUNT
from rescheduler.sandbox import free_port


async def deschedule(binary, box, low, high):
    """LowNodeUtilization between these percentages of CPU, with nodeFit."""
    strategy = {"thresholds": {"cpu": low}, "targetThresholds": {"cpu": high}}
    return await _cycle(binary, box, strategy)


async def deschedule_by_use(binary, box, url, query, low, high, most):
    """The same on a query for the share of each node that is in use, up to `most` evictions."""
    strategy = {
        "thresholds": {"MetricResource": low},
        "targetThresholds": {"MetricResource": high},
        "metricsUtilization": {"source": "Prometheus", "prometheus": {"query": query}},
    }
    providers = [{"source": "Prometheus", "prometheus": {"url": url}}]
    keys = {"metricsProviders": providers, "maxNoOfPodsToEvictTotal": most}
    return await _cycle(binary, box, strategy, _as_in_a_pod(box), **keys)


def _as_in_a_pod(box):
    """The start of a command that gets a service account's files, in a mount namespace of its own.

    Without them the descheduler makes no client for Prometheus, and evicts nothing.
    """
    cluster = json.loads(box.kubeconfig.read_text())["clusters"][0]["cluster"]
    script = """mount -t tmpfs none /run && mkdir -p "$1" && cp "$2" "$1/ca.crt" &&
        printf unused > "$1/token" && shift 2 && exec "$@" """
    host, port = cluster["server"].removeprefix("https://").split(":")
    return [
        *(shutil.which("unshare"), "--map-root-user", "--mount", "sh", "-c", script, "sh"),
        *(SERVICE_ACCOUNT, cluster["certificate-authority"]),
        *("env", f"KUBERNETES_SERVICE_HOST={host}", f"KUBERNETES_SERVICE_PORT={port}"),
    ]


async def _cycle(binary, box, strategy, prefix=(), **keys):
    profile = {
        "name": "bench",
        "pluginConfig": [
            {"name": "DefaultEvictor", "args": {"nodeFit": True}},
            {"name": "LowNodeUtilization", "args": strategy},
        ],
        "plugins": {"balance": {"enabled": ["LowNodeUtilization"]}},
    }
    policy = {"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy"}
    file = box.kubeconfig.parent / "descheduler.yaml"
    file.write_text(yaml.safe_dump(policy | keys | {"profiles": [profile]}))
    command = [Path(binary).resolve(), "--kubeconfig", box.kubeconfig, "--policy-config-file", file]
    command += ["--bind-address", "127.0.0.1", "--secure-port", str(free_port())]
    return await asyncio.to_thread(measured, [*prefix, *command], file.parent)
