"""The lab as its users see it."""

import asyncio
import contextlib
import json

import yaml

from rescheduler.cluster.kinds import NAMESPACE, NODE, POD, SERVICE_ACCOUNT
from rescheduler.errors import UserError
from rescheduler.kube.client import connect
from rescheduler.kube.installed import REGISTRATION
from rescheduler.sandbox import Prometheus, Sandbox, until
from rescheduler.sandbox.box import shipped
from rescheduler.sandbox.discovery import Discovery
from rescheduler.sandbox.objects import has_condition
from rescheduler.sandbox.processes import Processes
from rescheduler.sandbox.programs import locate
from tests.lab import boot, images, network
from tests.lab.control_plane import ControlPlane
from tests.lab.namespaces import Namespace, require
from tests.lab.node import PLUGINS, Node

TOOLS = "containerd ctr runc catatonit busybox iperf3 ip tc nft iptables nsenter unshare"
AGENT_PORT = 9753
# Seconds between the agent's readings, and between scrapes.
PACE = 2


class Lab(Sandbox):
    """`async with Lab() as lab`: a sandbox in which nothing is played.

    Meanwhile this thread lives on the lab's switch, with no way to any other network.
    """

    def __init__(self, nodes=3, link_mbits=100):
        super().__init__()
        self.link_mbits = link_mbits
        self._sites = [network.Site(number + 1) for number in range(nodes)]

    async def __aenter__(self):
        require(*TOOLS.split(), f"{PLUGINS}/bridge")
        if not boot.hierarchies():
            raise UserError(
                "The node lab needs cgroup v1, and this machine has only v2. "
                "Use one that boots with systemd.unified_cgroup_hierarchy=0."
            )
        # While there is still a network to fetch them from.
        for program in ("kubelet", "helm"):
            await locate(program)
        async with contextlib.AsyncExitStack() as stack:
            switch = stack.enter_context(Namespace())
            namespaces = {site: stack.enter_context(Namespace()) for site in self._sites}
            network.wire(switch, namespaces, self.link_mbits)
            stack.enter_context(switch.entered())
            processes = stack.enter_context(contextlib.closing(Processes()))
            self.folder = processes.folder
            self.nodes = {x.name: Node(x, namespaces[x], self.folder) for x in self._sites}
            self._plane = ControlPlane(processes, self.nodes)
            self.kubeconfig = self._plane.identities.admin
            await self._plane.start()
            self.api = await stack.enter_async_context(connect(self.kubeconfig))
            self._prometheus = await stack.enter_async_context(Prometheus())
            for name, node in self.nodes.items():
                spec = {"podCIDRs": node.site.pod_ranges}
                await self.api.create(NODE.path(), {"metadata": {"name": name}, "spec": spec})
                access = self._plane.identities.kubeconfigs
                await node.start(access[f"system:node:{name}"], access["system:kube-proxy"])
                stack.push_async_callback(node.stop)
            await self.load_image(images.iperf(self.folder))
            try:
                await until(self._nodes_ready, 180, "the nodes to be Ready")
            except TimeoutError as error:
                logs = (node.logs() for node in self.nodes.values())
                raise UserError("\n".join([str(error), *logs])) from error
            self._stack = stack.pop_all()
        return self

    async def load_image(self, archive):
        """Puts a docker or OCI archive on every node."""
        await asyncio.gather(*(node.load(archive) for node in self.nodes.values()))

    async def add(self, *manifests):
        await self.kubectl("apply", "-f", "-", input="\n".join(map(json.dumps, manifests)))

    async def rendered(self, kustomization):
        return [x for x in yaml.safe_load_all(await self.kubectl("kustomize", kustomization)) if x]

    async def install(self, kustomization=None, image=None):
        """The shipped manifests. With no image the service has no pods, and can run outside."""
        manifests = await self.rendered(kustomization or shipped("k8s"))
        for each in manifests:
            if each["kind"] == "Deployment" and image:
                each["spec"]["template"]["spec"]["containers"][0]["image"] = image
            elif each["kind"] == "Deployment":
                each["spec"]["replicas"] = 0
        # A service that ran outside has left its URL there, which `apply` cannot replace.
        await self.api.delete(REGISTRATION)
        await self.add(*manifests)
        await Discovery(self.api).await_crds()

    async def install_agent(self, image=None):
        """The shipped DaemonSet at a quicker pace, scraped by the lab's Prometheus."""
        if image is None:
            await self.load_image(images.agent(self.folder))
        manifests = await self.rendered(shipped("k8s") / "agent")
        daemons = next(each for each in manifests if each["kind"] == "DaemonSet")
        container = daemons["spec"]["template"]["spec"]["containers"][0]
        container["image"] = image or images.AGENT
        container["args"] += [f"--interval={PACE}", f"--scrape-interval={PACE}"]
        await self.add(*manifests)
        for node in self.nodes.values():
            await self.prometheus.scrape(f"{node.site.addresses[0]}:{AGENT_PORT}", PACE)
        await self.ready("kube-system", len(self.nodes), "app.kubernetes.io/name=rescheduler-agent")

    async def ready(self, namespace, count, selector=""):
        """Waits for so many Ready pods."""

        async def enough():
            pods = (await self.api.get(POD.path(namespace), labelSelector=selector))["items"]
            return sum(map(_is_ready, pods)) >= count

        try:
            await until(enough, 240, f"{count} Ready pods in {namespace}")
        except TimeoutError as error:
            events = await self.kubectl("events", "--namespace", namespace, "--types=Warning")
            raise UserError(f"{error}\n{events}") from error

    @contextlib.asynccontextmanager
    async def namespace(self, name):
        """A Kubernetes namespace whose pods have stopped by the time that the block ends."""

        async def emptied():
            return not (await self.api.get(POD.path(name)))["items"]

        await self.api.create(NAMESPACE.path(), {"metadata": {"name": name}})
        try:
            await until(lambda: self.api.find(SERVICE_ACCOUNT.path(name, "default")), 60)
            yield name
        finally:
            await self.api.delete(NAMESPACE.path(name=name))
            await until(emptied, 180, f"the pods of {name} to stop")

    async def reset(self):
        raise UserError("A reset would delete the lab's nodes. Use `lab.namespace(name)`.")

    async def _nodes_ready(self):
        nodes = (await self.api.get(NODE.path()))["items"]
        return all(_is_ready(node) and not node["spec"].get("taints") for node in nodes)


def _is_ready(each):
    return has_condition(each["status"], "Ready")
