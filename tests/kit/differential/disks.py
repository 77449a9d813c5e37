"""Random volumes, their claims, and what each node can attach."""

from rescheduler.cluster.well_known import HOSTNAME, LEGACY_TOPOLOGY, REGION, ZONE
from tests.kit.differential.specs import NODE_LABELS
from tests.kit.storage import (
    BLOCK,
    FILES,
    attachment,
    claim,
    mount,
    reachable_from,
    volume,
)


class Disks:
    def __init__(self, rng, nodes):
        self._rng, self._nodes = rng, nodes
        self.volumes, self.claims, self.attachments = [], [], []
        self.limits = {}
        for node in nodes:
            self.limits[node] = {BLOCK: rng.choice([1, 2, 2, 3, 4, None]), FILES: None}
            if rng.random() < 0.01:
                del self.limits[node][BLOCK]
            if rng.random() < 0.15:
                # A volume whose pod has gone, and that is not yet detached.
                self.volumes.append(volume(f"left-on-{node}"))
                self.attachments.append(attachment(f"left-on-{node}", node))

    def give(self, pod, replicas=1, on=None):
        """Mounts a claim in the draft: now and then one that another pod has, else a new one."""
        rng = self._rng
        taken = [each for each in self.claims if each["metadata"]["namespace"] == pod.namespace]
        exclusive = [each for each in taken if each["spec"]["accessModes"] != ["ReadWriteOnce"]]
        if on is None and taken and rng.random() < 0.15:
            chosen = rng.choice(exclusive if exclusive and rng.random() < 0.9 else taken)
            pod.tags.add("volume: claim in use")
        else:
            modes = ["ReadWriteMany", "ReadOnlyMany", "ReadWriteOnce", "ReadWriteOncePod"]
            mode = rng.choices(modes, [2, 1, 6, 2] if replicas == 1 else [2, 1, 0, 0])[0]
            chosen = self._create(pod, mode, on)
        pod.tags.add(f"volume: {chosen['spec']['accessModes'][0]}")
        if (mounted := mount(chosen["metadata"]["name"])) not in pod.spec.setdefault("volumes", []):
            pod.spec["volumes"].append(mounted)

    def _create(self, pod, mode, on):
        rng, name = self._rng, f"disk{len(self.volumes)}"
        driver = FILES if mode.endswith("Many") and rng.random() < 0.9 else BLOCK
        zones = rng.sample(NODE_LABELS[ZONE], rng.randint(1, 2))
        label = rng.choice([ZONE, ZONE, LEGACY_TOPOLOGY[ZONE]])
        local = {
            "driver": None,
            "local": {"path": "/data"},
            "nodeAffinity": reachable_from(HOSTNAME, rng.sample(self._nodes, 2)),
        }
        forms = {
            "anywhere": {},
            "node affinity": {"nodeAffinity": reachable_from(ZONE, zones)},
            "zone label": {"labels": {label: "__".join(zones)}},
            "region label": {"labels": {REGION: "east"}},
            "local": local,
            "in-tree": {"driver": None, "awsElasticBlockStore": {"volumeID": f"vol-{name}"}},
        }
        form = rng.choices(list(forms), [4, 3, 3, 1, 1, driver == BLOCK])[0]
        self.volumes.append(volume(name, mode, **{"driver": driver} | forms[form]))
        self.claims.append(claim(name, pod.namespace, mode))
        pod.tags.add(f"volume: {form}")
        if driver == BLOCK and form != "local":
            pod.tags.add("volume: attach limit")
            if on and rng.random() < 0.5:
                self.attachments.append(attachment(name, on))
        return self.claims[-1]
