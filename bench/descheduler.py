"""Runs a descheduler binary that the user supplies, for one cycle against the sandbox."""

import asyncio
from pathlib import Path

import yaml

from bench.measured import measured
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
    return await _cycle(
        binary, box, strategy, metricsProviders=providers, maxNoOfPodsToEvictTotal=most
    )


async def _cycle(binary, box, strategy, **keys):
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
    return await asyncio.to_thread(measured, command, file.parent)
