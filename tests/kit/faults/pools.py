"""Fresh misplacement: a pool's pods crowd its first nodes until its empty ones join."""

from rescheduler.sandbox import objects
from tests.kit.cases import RECREATE, tenant
from tests.kit.groups import group
from tests.kit.service import flow

# Name, builder, replicas on each crowded node, millicores, the fewest that must serve, and budget.
_APPS = (
    ("guarded", objects.deployment, 1, 1000, 1, {"min_available": 1}),
    ("lone", objects.deployment, 1, 900, 1, None),
    ("pair", objects.deployment, 2, 400, 2, {"min_available": 2}),
    ("recreate", objects.deployment, 3, 700, 2, {"max_unavailable": 1}),
    ("stateful", objects.stateful_set, 2, 700, 1, {"max_unavailable": 1}),
    ("client", objects.deployment, 1, 100, 1, None),
)


class Pool:
    """A namespace whose pods select its nodes, so each fault meets a move of its own, by `method`.

    Every other one is a declared Tenant, and the rest are tenants by being a namespace.
    """

    def __init__(self, number, crowded, method):
        self.name, self.method = f"p{number}", method
        name = self.name
        self.full = [f"{name}-full{i}" for i in range(crowded)]
        self.empty = [f"{name}-empty{i}" for i in range((2 + (method == "member")) * crowded)]
        # `staying` names the pods that must never be evicted.
        self.apps, self.flows, self.staying = {}, [], set()
        self.objects = [objects.namespace(name), *map(self._node, self.full)]
        self.objects += [tenant(name)] if number % 2 else []
        for i, home in enumerate(self.full):
            (self._add_groups if method == "member" else self._add_apps)(i, home)

    def _add_apps(self, i, home):
        name = self.name
        for kind, build, replicas, millicores, floor, budget in _APPS:
            app = f"{name}-{kind}{i}"
            self.apps[app] = replicas, floor
            self.objects += build(
                app,
                [home] * replicas,
                name,
                cpu=f"{millicores}m",
                spec={"nodeSelector": {"pool": name}},
                strategy=RECREATE if kind == "recreate" else None,
            )
            self.objects += [objects.disruption_budget(app, name, **budget)] if budget else []
        self.flows.append(flow(f"{name}-client{i}", f"{name}-lone{i}", 20e6, name))

    def _add_groups(self, i, home):
        """Only the followers with zonal volumes may move."""
        for volumes, cpu, staying in ("zonal", "1700m", [0]), ("local", "300m", [0, 1, 2]):
            app = f"{self.name}-{volumes}{i}"
            self.apps[app] = 3, 2
            self.staying |= {f"{app}-{member}" for member in staying}
            self.objects += group(
                f"{home} {home} {home}",
                app,
                volumes=volumes,
                namespace=self.name,
                cpu=cpu,
                spec={"nodeSelector": {"pool": self.name}},
            )

    async def open(self, box):
        await box.add(map(self._node, self.empty))

    def _node(self, name):
        # A volume is in the zone of its node's first letter. The first empty nodes are not.
        far = name in self.empty[: len(self.full)]
        zone = ("far" if far else name[0]) if self.method == "member" else None
        return objects.node(name, cpu="6500m", zone=zone, labels={"pool": self.name})
