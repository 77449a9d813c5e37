"""Asks the API server which pod has an IP address."""

import ipaddress
import math

import msgspec

from rescheduler.agent import pods
from rescheduler.agent.pods import Pod
from rescheduler.cluster.decoding.wire import Object, Wire
from rescheduler.cluster.kinds import NODE, POD
from rescheduler.kube.client import Api
from rescheduler.kube.failures import ApiError
from rescheduler.kube.watch import list_pages

POD_CIDRS_TTL = 600.0
# Any version will do, so the server answers from its cache and never asks etcd.
_CACHED = {"resourceVersion": "0"}


class _List(Wire, frozen=True):
    items: list[msgspec.Raw] | None = None


class _NodeSpec(Wire, frozen=True):
    ranges: tuple[str, ...] = msgspec.field(default=(), name="podCIDRs")


class _Node(Object, frozen=True):
    spec: _NodeSpec = _NodeSpec()


class PodLookup:
    """Uncached queries for the pod at an address, with a count of each kind of query."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._ranges: dict[ipaddress.IPv4Network | ipaddress.IPv6Network, str] = {}
        self._ranges_read = -math.inf
        self.searches = self.checks = 0

    async def still_holds(self, pod: Pod, address: bytes) -> bool:
        """Returns whether `pod` still exists, is unfinished and has `address`.

        It reads the pod by name, which costs the server far less than a search.
        """
        self.checks += 1
        try:
            body = await self._api.get_raw(POD.path(pod.workload.namespace, pod.name), **_CACHED)
        except ApiError as error:
            if error.status == 404:
                return False
            raise
        live = pods.decode(body)
        return live.uid == pod.uid and address in live.addresses and not live.finished

    async def search(self, address: bytes, primary: bool, now: float) -> Pod | None:
        """Returns the newest unfinished pod that has `address`, or None.

        Pods can be selected only by their primary address. One of the other IP family is found
        through its node's `podCIDRs`.
        """
        self.searches += 1
        if primary:
            selector = f"status.podIP={ipaddress.ip_address(address)}"
        elif node := await self._node_of(address, now):
            selector = f"spec.nodeName={node}"
        else:
            return None
        body = await self._api.get_raw(POD.path(), fieldSelector=selector, **_CACHED)
        found = map(pods.decode, msgspec.json.decode(body, type=_List).items or ())
        holders = (pod for pod in found if address in pod.addresses and not pod.finished)
        return max(holders, key=lambda pod: pod.created, default=None)

    async def _node_of(self, address: bytes, now: float) -> str | None:
        if now - self._ranges_read > POD_CIDRS_TTL:
            ranges = {}
            async for page in list_pages(self._api, NODE):
                for item in page:
                    node = msgspec.json.decode(item, type=_Node)
                    for each in node.spec.ranges[1:]:
                        ranges[ipaddress.ip_network(each, strict=False)] = node.metadata.name
            self._ranges, self._ranges_read = ranges, now
        wanted = ipaddress.ip_address(address)
        return next((node for each, node in self._ranges.items() if wanted in each), None)
