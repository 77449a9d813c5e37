"""The real Karpenter and Cluster Autoscaler on the sandbox, each with its `kwok` provider.

Their nodes are plain objects. A cloud's part is played here: a new node gets its name as its host
name, and reports Ready. CONTRIBUTING.md says how to build the programs.
"""

import asyncio
import contextlib
import json
import time
from pathlib import Path

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.node_states import REMOVAL_TAINTS
from rescheduler.kube.failures import ApiError
from rescheduler.sandbox import objects, until
from rescheduler.sandbox.processes import Processes, free_port

ZONES = "abc"
INSTANCE_TYPE = well_known.INSTANCE_TYPES[0]
# By name: cores, GiB and the price of an hour, in the proportions of EC2's c, m and r families.
TYPES = {
    f"{family}{cores}": (cores, gib * cores, round(price * cores, 4))
    for family, gib, price in (("c", 2, 0.0425), ("m", 4, 0.048), ("r", 8, 0.063))
    for cores in (2, 4, 8)
}
# The type of a cluster's first nodes, and of all that the Cluster Autoscaler adds.
USUAL = "m4"
PRICES = {name: price for name, (*_, price) in TYPES.items()}
_READY = {"conditions": [{"type": "Ready", "status": "True"}]}


def _config_map(name, **data):
    metadata = {"name": name, "namespace": "kube-system"}
    data = {key: json.dumps(value) for key, value in data.items()}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def status(**groups):
    """The Cluster Autoscaler's status, from each group's size and least size."""
    told = [
        {"name": name, "health": {"cloudProviderTarget": size, "minSize": least}}
        for name, (size, least) in groups.items()
    ]
    return _config_map("cluster-autoscaler-status", status={"nodeGroups": told})


class Autoscaler:
    """Runs while it is entered. It removes no node until `release` is called.

    `bill` is the sum of prices over the seconds since then, and `bought` and `given_up` name the
    nodes that it has added, and begun to drain and then kept.
    """

    # The seconds that it takes to remove a node which it does not need.
    delay = 0.0

    def __init__(self, box, program):
        self.box, self._program = box, Path(program).resolve()
        self.nodes, self.bought, self.given_up = {}, [], []
        # What became of the nodes since then, each with its monotonic time.
        self.events = []
        self.bill = self.node_seconds = 0.0

    async def __aenter__(self):
        self._processes = Processes()
        self._tending = asyncio.create_task(self._tend())
        return self

    async def __aexit__(self, *_):
        self._processes.close()
        self._tending.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await self._tending

    @property
    def log(self):
        return (self._processes.folder / "autoscaler.log").read_text()

    @property
    def hourly_price(self):
        return sum(PRICES[x["metadata"]["labels"][INSTANCE_TYPE]] for x in self.nodes.values())

    async def provide(self, count):
        """Brings up so many nodes of the usual type, zone by zone in turn. Returns their names."""
        await self._provide([ZONES[i % len(ZONES)] for i in range(count)])
        await until(lambda: len(self.nodes) == count, what="the first nodes")
        zones = {name: x["metadata"]["labels"][well_known.ZONE] for name, x in self.nodes.items()}
        return sorted(zones, key=zones.get)

    async def release(self):
        """Lets it remove nodes, and begins to count."""
        await self._release()
        self.bought, self.given_up, self.events = [], [], []
        self.bill = self.node_seconds = 0.0

    async def _start(self, *flags, **env):
        env["KUBECONFIG"] = str(self.box.kubeconfig)
        await self._processes.start("autoscaler", *flags, program=self._program, env=env)

    async def _tend(self):
        last = time.monotonic()
        while True:
            listed = (await self.box.api.get(kinds.NODE.path()))["items"]
            seconds, last = time.monotonic() - last, time.monotonic()
            self.bill += seconds * self.hourly_price
            self.node_seconds += seconds * len(self.nodes)
            before, self.nodes = self.nodes, {x["metadata"]["name"]: x for x in listed}
            for name, node in self.nodes.items():
                if name not in before:
                    self.bought.append(name)
                    self.events.append((last, f"{name} came"))
                    await self._boot(node)
                elif _is_drained(before[name]) and not _is_drained(node):
                    self.given_up.append(name)
                    self.events.append((last, f"{name} was given up"))
            self.events += [(last, f"{name} went") for name in before.keys() - self.nodes.keys()]
            await asyncio.sleep(self.delay / 15)

    async def _boot(self, node):
        name, status = node["metadata"]["name"], {"capacity": node["status"]["allocatable"]}
        labels = {well_known.HOSTNAME: name} | node["metadata"]["labels"]
        with contextlib.suppress(ApiError):
            await self.box.api.patch(kinds.NODE.path(name=name), {"metadata": {"labels": labels}})
            await self.box.api.patch(
                kinds.NODE.path("", name, "status"), {"status": status | _READY}
            )


def _is_drained(node):
    return any(each["key"] in REMOVAL_TAINTS for each in node["spec"].get("taints", ()))


class ClusterAutoscaler(Autoscaler):
    """One node group a zone, each of at `least` so many nodes. Its times are a sixtieth.

    If `hidden`, it writes no status and marks no node ahead of its removal.
    """

    delay = 10.0

    def __init__(self, box, program, hidden=False, least=0):
        super().__init__(box, program)
        self._hidden, self._least = hidden, least

    def _node(self, name, zone):
        cores, gib, _ = TYPES[USUAL]
        labels = {INSTANCE_TYPE: USUAL, "group": f"pool-{zone}"}
        built = objects.node(name, cores, f"{gib}Gi", zone=zone, labels=labels)
        del built["metadata"]["labels"][well_known.HOSTNAME]
        built["spec"]["providerID"] = f"kwok:{name}"
        built["metadata"]["annotations"] = {
            "kwok.x-k8s.io/node": "fake",
            "cluster-autoscaler.kwok.nodegroup/name": f"pool-{zone}",
            "cluster-autoscaler.kwok.nodegroup/min-count": str(self._least),
            "cluster-autoscaler.kwok.nodegroup/desired-count": str(self._least),
        }
        return built

    async def _provide(self, zones):
        await self.box.add(self._node(f"pool-{zone}-{i}", zone) for i, zone in enumerate(zones))

    async def _release(self):
        templates = [self._node(zone, zone) for zone in ZONES]
        config = {
            "readNodesFrom": "configmap",
            "configmap": {"name": "templates"},
            "nodegroups": {"fromNodeAnnotationKey": "cluster-autoscaler.kwok.nodegroup/name"},
            "nodes": {"skipTaint": True},
        }
        await self.box.add(
            _config_map("kwok-provider-config", config=config),
            _config_map(
                "templates", templates={"apiVersion": "v1", "kind": "List", "items": templates}
            ),
        )
        waits = ("unneeded-time", "delay-after-add", "delay-after-failure")
        hidden = ("--write-status-configmap=false", "--max-bulk-soft-taint-count=0")
        await self._start(
            *(
                "--cloud-provider=kwok",
                f"--kubeconfig={self.box.kubeconfig}",
                "--leader-elect=false",
            ),
            *(f"--address=127.0.0.1:{free_port()}", "--scan-interval=1s", "--kube-client-qps=100"),
            *(f"--scale-down-{each}={self.delay}s" for each in waits),
            *("--unremovable-node-recheck-timeout=5s", "--node-delete-delay-after-taint=1s"),
            *(hidden if self._hidden else ()),
            KWOK_PROVIDER_MODE="local",
            POD_NAMESPACE="kube-system",
        )


class Karpenter(Autoscaler):
    """One NodePool of `types` on demand, with the default consolidation and budget."""

    # It looks every 10 s, and checks again after 15. No flag shortens either.
    delay = 25.0

    def __init__(self, box, program, crds, types=TYPES):
        super().__init__(box, program)
        self._crds, self._types = crds, types

    async def _provide(self, zones):
        await self.box.apply_crds(self._crds)
        types = self._processes.folder / "types.json"
        types.write_text(json.dumps([_instance_type(name) for name in self._types]))
        await self._start(
            *("--disable-leader-election", f"--instance-types-file-path={types}"),
            *(f"--metrics-port={free_port()}", f"--health-probe-port={free_port()}"),
        )
        group, name = "karpenter.kwok.sh", {"name": "default"}
        node_class = {"apiVersion": f"{group}/v1alpha1", "kind": "KWOKNodeClass", "metadata": name}
        template = {
            "nodeClassRef": {"group": group, "kind": "KWOKNodeClass"} | name,
            "requirements": [_requires("karpenter.sh/capacity-type", "on-demand")],
        }
        pool = {"apiVersion": kinds.NODE_POOL.api_version, "kind": "NodePool", "metadata": name}
        spec = {"template": {"spec": template}, "disruption": {"consolidateAfter": "Never"}}
        await self.box.add(
            node_class | {"spec": {"nodeRegistrationDelay": "2s"}}, pool | {"spec": spec}
        )
        # It buys a node only for a pod. Each of these needs one to itself.
        selectors = ({INSTANCE_TYPE: USUAL, well_known.ZONE: zone} for zone in zones)
        await self.box.add(
            objects.pod(f"first-{i}", cpu=3, spec={"nodeSelector": selector})
            for i, selector in enumerate(selectors)
        )

        async def bound():
            return all(pod["spec"].get("nodeName") for pod in await self.box.pods("default"))

        await until(bound, 180, "Karpenter to buy the first nodes")
        await self.box.kubectl("delete", "pods", "--all", "--force")

    async def _release(self):
        await self.edit({"disruption": {"consolidateAfter": "0s"}})

    async def edit(self, spec):
        await self.box.api.patch(kinds.NODE_POOL.path(name="default"), {"spec": spec})

    async def drift(self):
        """Has it replace every node, as for a new image."""
        await self.edit({"template": {"metadata": {"labels": {"image": "new"}}}})


def _requires(key, *values):
    return {"key": key, "operator": "In", "values": list(values)}


def _instance_type(name):
    cores, gib, price = TYPES[name]
    on_demand = _requires("karpenter.sh/capacity-type", "on-demand")
    return {
        "name": name,
        "architecture": "amd64",
        "operatingSystems": ["linux"],
        "resources": {"cpu": str(cores), "memory": f"{gib}Gi", "ephemeral-storage": "100Gi"},
        "offerings": [
            {"Price": price, "Requirements": [on_demand, _requires(well_known.ZONE, zone)]}
            for zone in ZONES
        ],
    }
