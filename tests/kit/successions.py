"""Rollouts and scale-outs as the store sees them begin, with no cluster."""

import json
from copy import deepcopy

from rescheduler.cluster import well_known
from rescheduler.cluster.store.successions import Successions
from rescheduler.cluster.store.tables import Store
from rescheduler.planner import guide_successors
from rescheduler.sandbox.objects import flatten
from tests.kit.planning import NOW, policy, traffic


class Changing:
    """A store that takes the events which a Deployment's controllers would cause."""

    def __init__(self, *objects):
        self.objects, self.store, self.now = flatten(*objects), Store(), 0.0
        self.successions = Successions(self.store, lambda: self.now)
        self.put(*self.objects)
        self.successions.active = True

    def put(self, *objects):
        self.store.load((o["apiVersion"], o["kind"], json.dumps(o).encode()) for o in objects)

    def copy_of(self, kind, app):
        def is_it(each):
            return each["metadata"].get("labels", {}).get("app", each["metadata"]["name"]) == app

        return deepcopy(next(x for x in self.objects if x["kind"] == kind and is_it(x)))

    def _edit(self, app, **spec):
        head = self.copy_of(
            self.copy_of("ReplicaSet", app)["metadata"]["ownerReferences"][0]["kind"], app
        )
        head["metadata"]["generation"] = head["status"]["observedGeneration"] = 2
        head["spec"] |= spec
        self.put(head)

    def _gated(self, app, owner, count):
        template = owner["spec"]["template"]
        for i in range(count):
            pod, name = self.copy_of("Pod", app), f"{owner['metadata']['name']}-new{i}"
            pod["metadata"] |= {"name": name, "uid": name, "labels": template["metadata"]["labels"]}
            pod["metadata"]["ownerReferences"][0] |= {
                k: owner["metadata"][k] for k in ("name", "uid")
            }
            pod["spec"] = template["spec"] | {"schedulingGates": [{"name": well_known.GATE}]}
            self.put(pod | {"status": {"phase": "Pending"}})

    def roll(self, app, surge=1, **spec):
        """Begins a rollout to a template with these keys in its spec."""
        self._edit(app)
        new = self.copy_of("ReplicaSet", app)
        new["metadata"] |= {"name": f"{app}-next", "uid": f"{app}-next"}
        new["spec"]["replicas"] = surge
        new["spec"]["template"]["metadata"]["labels"][well_known.TEMPLATE_HASH] = "next"
        new["spec"]["template"]["spec"] |= spec
        self.put(new)
        self._gated(app, new, surge)
        return self

    def scale(self, app, replicas, most_created=10):
        self._edit(app, replicas=replicas)
        owner = self.copy_of("ReplicaSet", app)
        added, owner["spec"]["replicas"] = replicas - owner["spec"]["replicas"], replicas
        self.put(owner)
        self._gated(app, owner, min(added, most_created))
        return self

    def guided(self, flows=(), **config):
        """Asks the planner, and applies its changes to the layouts."""
        taken = self.store.snapshot(**({"traffic": traffic(*flows)} if flows else {}))
        changing = list(filter(None, map(self.successions.of, self.successions.recent())))
        gated = {key for key, pod in taken.pods.items() if pod.gated}
        guidance = guide_successors(taken, policy(**config), NOW, changing, gated)
        for change in guidance.redirects:
            self.successions.redirect(change)
        return guidance

    def layout(self, app):
        layout = self.successions.of(f"default/Deployment/{app}").layout
        return sorted(node for node, count in layout.items() for _ in range(count))
