"""The demo's cluster: three tenants on six nodes in three zones.

Its pods are placed as if the last nodes had only just joined.
"""

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.decoding.wire import Json
from rescheduler.sandbox import Series, objects

NODES = {f"{zone}{n}": f"zone-{zone}" for zone in "abc" for n in (1, 2)}
INSTANCE_TYPE = "four-cores"

# Namespace, name, millicores, and the node of each replica.
_WORKLOADS = (
    ("shop", "web", 400, ("a1", "a1", "a1")),
    ("shop", "cart", 300, ("a1",)),
    ("shop", "redis", 200, ("b1",)),
    ("shop", "checkout", 300, ("a2", "a2")),
    ("shop", "catalog", 300, ("a1",)),
    ("shop", "search", 300, ("c1",)),
    ("payments", "api", 400, ("a2", "a2")),
    ("payments", "fraud", 300, ("a1",)),
    ("payments", "ledger", 500, ("b1",)),
    ("analytics", "ingest", 500, ("a1", "a1")),
    ("analytics", "reports", 400, ("a2", "a2", "b1")),
)
# Client, server, and megabytes per second.
_TRAFFIC = (
    ("shop/cart", "shop/redis", 60),
    ("shop/catalog", "shop/search", 45),
    ("payments/fraud", "payments/ledger", 40),
    ("shop/checkout", "payments/api", 2),
    ("shop/web", "shop/cart", 1),
)


def cluster() -> list[Json]:
    """Returns the demo's nodes, Tenants, Deployments, Services and PodDisruptionBudgets."""
    tenants = {"shop": 2, "payments": 1, "analytics": 1}
    pinned = {well_known.EVICT: "false"}
    typed = {well_known.INSTANCE_TYPES[0]: INSTANCE_TYPE}
    return objects.flatten(
        [objects.node(name, cpu=4, zone=zone, labels=typed) for name, zone in NODES.items()],
        [
            {
                "apiVersion": kinds.TENANT.api_version,
                "kind": kinds.TENANT.name,
                "metadata": {"name": name},
                "spec": {"namespaces": [name], "share": share},
            }
            for name, share in tenants.items()
        ],
        [
            (
                objects.deployment(
                    name,
                    on,
                    namespace,
                    cpu=f"{millicores}m",
                    memory="512Mi",
                    annotations=pinned if name == "ledger" else None,
                ),
                # Before 1.34 the API server knows PreferSameZone only by this name.
                objects.service(name, namespace, trafficDistribution="PreferClose"),
                objects.disruption_budget(name, namespace, min_available=1),
            )
            for namespace, name, millicores, on in _WORKLOADS
        ],
    )


def traffic() -> list[Series]:
    """Returns the demo's traffic, as the series that the agent would export."""
    keys = ("source_namespace", "source", "destination_namespace", "destination")
    return [
        Series(
            "rescheduler_traffic_bytes_total",
            dict(zip(keys, f"{client}/{server}".split("/"), strict=True)),
            rate=megabytes * 1e6,
        )
        for client, server, megabytes in _TRAFFIC
    ]
