"""A switch and its nodes, with both address families and no link to the host."""

from typing import NamedTuple

SWITCH = ("10.77.0.254", "fd77::fe")
POD_RANGES = ("10.244.0.0/16", "fd44::/48")
SERVICE_RANGES = ("10.96.0.0/24", "fd96::/112")
_PREFIXES = (24, 64)


class Site(NamedTuple):
    """A node's place in the network."""

    number: int

    @property
    def name(self):
        return f"n{self.number}"

    @property
    def addresses(self):
        return f"10.77.0.{self.number}", f"fd77::{self.number}"

    @property
    def pod_ranges(self):
        return f"10.244.{self.number}.0/24", f"fd44:0:0:{self.number}::/64"


def wire(switch, nodes, link_mbits):
    """`nodes` gives each site's namespace. A link limits what its node sends."""
    switch.sysctl({"bridge.bridge-nf-call-iptables": 0, "bridge.bridge-nf-call-ip6tables": 0})
    # Unless it is set, a bridge's address changes as ports join.
    switch.run("ip link add br0 address 02:77:00:00:00:fe type bridge mcast_snooping 0")
    _bring_up(switch, "br0", SWITCH)
    for site, node in nodes.items():
        switch.run(
            f"ip link add {site.name} type veth peer name eth0 netns {node.path}",
            f"ip link set {site.name} master br0 up",
        )
        node.sysctl(
            {
                "ipv4.ip_forward": 1,
                "ipv6.conf.all.forwarding": 1,
                "bridge.bridge-nf-call-iptables": 1,
                "bridge.bridge-nf-call-ip6tables": 1,
            }
        )
        _bring_up(node, "eth0", site.addresses)
        node.run(f"tc qdisc add dev eth0 root tbf rate {link_mbits}mbit burst 256kb latency 20ms")
        # A node needs some route to a Service before kube-proxy's rules see the packet.
        for services, via in zip(SERVICE_RANGES, SWITCH, strict=True):
            node.run(f"ip route add {services} via {via}")
    for site, node in nodes.items():
        for other in (switch, *(each for each in nodes.values() if each is not node)):
            for pods, via in zip(site.pod_ranges, site.addresses, strict=True):
                other.run(f"ip route add {pods} via {via}")


def _bring_up(namespace, link, addresses):
    for address, prefix in zip(addresses, _PREFIXES, strict=True):
        namespace.run(f"ip address add {address}/{prefix} dev {link}")
    namespace.run(f"ip link set {link} up")
