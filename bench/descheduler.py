"""Runs a descheduler binary that the user supplies, for one cycle against the sandbox."""

import asyncio
from pathlib import Path

import yaml

from bench.measured import measured
from rescheduler.sandbox import free_port


async def deschedule(binary, box, low, high):
    """LowNodeUtilization between these percentages of CPU, with nodeFit."""
    strategy = {"thresholds": {"cpu": low}, "targetThresholds": {"cpu": high}}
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
    file.write_text(yaml.safe_dump(policy | {"profiles": [profile]}))
    command = [Path(binary).resolve(), "--kubeconfig", box.kubeconfig, "--policy-config-file", file]
    command += ["--bind-address", "127.0.0.1", "--secure-port", str(free_port())]
    return await asyncio.to_thread(measured, command, file.parent)
