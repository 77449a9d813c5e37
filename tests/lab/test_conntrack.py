"""The agent's reading of the kernel, in a namespace that has only loopback."""

import contextlib
import ipaddress
import socket
import subprocess
import sys

import pytest

from rescheduler.agent import node
from rescheduler.agent.conntrack import Conntrack
from rescheduler.agent.rounds import Sampler
from tests.lab.namespaces import Namespace, require

HEADERS = {"127.0.0.1": 28, "::1": 48}


@pytest.fixture
async def namespace():
    require("ip", "nft", "conntrack", "setpriv")
    with Namespace() as made, made.entered():
        made.track_connections()
        made.sysctl({"netfilter.nf_conntrack_acct": 1})
        yield made


def send(address, flows, size=100):
    """One datagram in each of so many flows. Returns their bytes, headers included."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM) as sender:
        sender.bind((address, 9))
        for port in range(1000, 1000 + flows):
            sender.sendto(bytes(size), (address, port))
    return flows * (size + HEADERS[address])


@pytest.fixture
def quiet(namespace):
    """Conntrack would count the refusals of closed ports as replies."""
    namespace.run(
        "nft add chain inet lab sink { type filter hook input priority 0 ; }",
        "nft add rule inet lab sink meta l4proto udp drop",
    )
    return namespace


def pair(address):
    return (ipaddress.ip_address(address).packed,) * 2


@pytest.mark.parametrize("address", HEADERS)
async def test_each_byte_counts_once_whether_a_listing_or_an_event_brings_it(quiet, address):
    with contextlib.closing(Conntrack()) as conntrack:
        sampler = Sampler(conntrack)
        send(address, 100)
        assert (await sampler.read()).carried == {}
        sent = send(address, 500)
        assert (await sampler.read()).carried == {pair(address): sent}
        # Half of these grow and end, and half begin and end, with no listing between.
        sent = send(address, 1000)
        quiet.run("conntrack -F")
        reading = await sampler.read()
        assert (reading.carried, reading.flows) == ({pair(address): sent}, 0)
        assert (await sampler.read()).carried == {}


async def test_a_burst_of_ends_fits_the_buffer(quiet):
    with contextlib.closing(Conntrack()) as conntrack:
        sampler = Sampler(conntrack)
        await sampler.read()
        sent = send("127.0.0.1", 10_000)
        quiet.run("conntrack -F")
        assert (await sampler.read()).carried == {pair("127.0.0.1"): sent}
        assert conntrack.lost_events == 0


async def test_events_that_do_not_fit_are_counted(quiet):
    with contextlib.closing(Conntrack(event_buffer=1 << 16)) as conntrack:
        send("127.0.0.1", 2000)
        quiet.run("conntrack -F")
        kept = len(conntrack.ended(2000))
        assert 0 < kept < 2000
        assert conntrack.lost_events == 2000 - kept


async def test_flows_older_than_the_switch_are_reported_as_uncounted(quiet):
    quiet.sysctl({"netfilter.nf_conntrack_acct": 0, "netfilter.nf_conntrack_events": 0})
    assert node.inspect() == (False, False, {})
    send("::1", 7)
    quiet.sysctl({"netfilter.nf_conntrack_acct": 1, "netfilter.nf_conntrack_events": 2})
    assert node.inspect() == (True, True, {})
    with contextlib.closing(Conntrack()) as conntrack:
        assert (await Sampler(conntrack).read()).uncounted == {pair("::1"): 7}


async def test_without_net_admin_it_names_the_remedy(namespace):
    script = "from rescheduler.agent.conntrack import Conntrack; Conntrack()"
    command = ["setpriv", "--bounding-set=-net_admin", sys.executable, "-c", script]
    complaint = subprocess.run(command, capture_output=True, text=True).stderr
    assert "UserError: Cannot read the conntrack table" in complaint
    assert "NET_ADMIN" in complaint
