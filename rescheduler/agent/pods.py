"""Decodes a pod into what the agent needs: its addresses and the name of its workload."""

import ipaddress
from typing import NamedTuple

import msgspec

from rescheduler.cluster import well_known
from rescheduler.cluster.decoding.wire import Metadata, Wire
from rescheduler.cluster.owners import OF_STATIC_PODS, traits

# A ReplicaSet is named after its owner and the hash in one of these, so we need not read it.
_HASH_LABELS = (*well_known.HASH_LABELS, well_known.HASH_PUT_ASIDE)


class Name(NamedTuple):
    """The namespace and name of a workload, as the metric's labels show them."""

    namespace: str
    name: str


class Pod(NamedTuple):
    """The fields of a pod that the agent keeps."""

    uid: str
    name: str
    workload: Name
    # Packed, the primary one first. None are listed for a pod in its node's network.
    addresses: tuple[bytes, ...]
    # A finished pod still shows its addresses, although they may be another's by now.
    finished: bool
    created: str


class _Address(Wire, frozen=True):
    ip: str


class _Spec(Wire, frozen=True):
    host_network: bool = False


class _Status(Wire, frozen=True):
    phase: str = ""
    addresses: tuple[_Address, ...] = msgspec.field(default=(), name="podIPs")


class _Pod(Wire, frozen=True):
    metadata: Metadata
    spec: _Spec = _Spec()
    status: _Status = _Status()


def decode(item: msgspec.Raw | bytes) -> Pod:
    """Decodes a pod from the API server's JSON."""
    pod = msgspec.json.decode(item, type=_Pod)
    metadata = pod.metadata
    addresses = () if pod.spec.host_network else pod.status.addresses
    return Pod(
        metadata.uid,
        metadata.name,
        Name(metadata.namespace, _workload(metadata)),
        tuple(ipaddress.ip_address(each.ip).packed for each in addresses),
        pod.status.phase in ("Succeeded", "Failed"),
        metadata.creation_timestamp or "",
    )


def _workload(metadata: Metadata) -> str:
    labels, owners = metadata.labels or {}, metadata.owner_references or ()
    owner = next((each for each in owners if each.controller), None)
    if owner is None and well_known.HASH_PUT_ASIDE in labels:
        owner = next((each for each in owners if traits(each.kind).revision), None)
    # A pod whose name outlives it keeps its own history.
    if owner is None or traits(owner.kind).stable_names or owner.kind == OF_STATIC_PODS:
        return metadata.name
    if traits(owner.kind).revision:
        for key in _HASH_LABELS:
            if key in labels:
                return owner.name.removesuffix(f"-{labels[key]}")
    return owner.name
