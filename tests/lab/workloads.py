"""Manifests of pods that run a shell script in the iperf image."""

from rescheduler.cluster import well_known
from tests.lab.images import IPERF


def deployment(namespace, name, script, pinned_to=None, cpu=0.01):
    container = {
        "name": "main",
        "image": IPERF,
        "imagePullPolicy": "Never",
        # A shell as the first process ignores SIGTERM unless it traps it.
        "command": ["sh", "-c", f"trap exit TERM; ({script}) & wait"],
        "resources": {"requests": {"cpu": f"{round(1000 * cpu)}m", "memory": "16Mi"}},
    }
    spec = {"containers": [container], "automountServiceAccountToken": False}
    template = {"metadata": {"labels": {"app": name}}, "spec": spec}
    if pinned_to:
        template["metadata"]["annotations"] = {well_known.EVICT: "false"}
        spec["nodeSelector"] = {well_known.HOSTNAME: pinned_to}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template},
    }


def service(namespace, name, ports):
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "selector": {"app": name},
            "ports": [{"name": f"p{port}", "port": port} for port in ports],
            "ipFamilyPolicy": "RequireDualStack",
        },
    }
