"""A real etcd and a real Patroni with PostgreSQL, each of three members, and what they hold."""

import base64
import json

import aiohttp
import psycopg

from rescheduler.cluster import kinds
from tests.kit import storage
from tests.kit.phrases import manifest
from tests.lab.images import DATABASES, POSTGRES_USER
from tests.lab.volumes import bound_volume

MEMBERS = 3
# Like any pod that is to survive a rollout, a member gives kube-proxy this long to drop it.
LINGERS = 3


class Database:
    """A StatefulSet with a volume for each member, a budget, a Service, and a client's pod."""

    # `leads` is the leader's value of the label `role`. `port` is where clients write.
    name = leads = port = None

    def __init__(self, lab, namespace):
        self.lab, self.namespace = lab, namespace

    async def start(self, client_on):
        await self.lab.add(*self._manifests(containers=await self._containers()))
        await self.lab.ready(self.namespace, MEMBERS, f"app={self.name}")
        address = await self._address(self.name, self._written_to())
        spec = {
            "nodeName": client_on,
            "terminationGracePeriodSeconds": 0,
            "containers": [_container("main", "python", "/app/writer.py", self.name, address)],
        }
        await self.lab.add(manifest(kinds.POD, f"{self.name}-client", self.namespace, spec=spec))
        await self.lab.kubectl(
            *("-n", self.namespace, "wait", "--for=condition=Ready", f"pod/{self.name}-client")
        )

    async def members(self):
        return await self.lab.pods(self.namespace, app=self.name)

    async def leader(self):
        leaders = await self.lab.pods(self.namespace, app=self.name, role=self.leads)
        return leaders[0] if len(leaders) == 1 else None

    async def answers(self):
        """The client's lines: each `acknowledged` or `failed`, with its number."""
        log = await self.lab.kubectl("-n", self.namespace, "logs", f"{self.name}-client")
        return log.splitlines()

    async def _address(self, name, selector, **more):
        ports = [{"name": f"p{port}", "port": port} for port in (self.port, 2380)]
        service = manifest(
            kinds.SERVICE, name, self.namespace, spec={"selector": selector, "ports": ports} | more
        )
        made = await self.lab.api.create(kinds.SERVICE.path(self.namespace), service)
        return made["spec"]["clusterIP"]

    def _manifests(self, containers):
        name, namespace, selector = self.name, self.namespace, {"matchLabels": {"app": self.name}}
        containers[0] |= {
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
            "lifecycle": {"preStop": {"sleep": {"seconds": LINGERS}}},
            "env": [
                {"name": variable, "valueFrom": {"fieldRef": {"fieldPath": path}}}
                for variable, path in (("NAME", "metadata.name"), ("ADDRESS", "status.podIP"))
            ]
            + containers[0].get("env", []),
        }
        claim = storage.claim("")["spec"]
        spec = {
            "replicas": MEMBERS,
            "serviceName": name,
            "podManagementPolicy": "Parallel",
            "selector": selector,
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {
                    "containers": containers,
                    "enableServiceLinks": False,
                    "securityContext": {"runAsUser": POSTGRES_USER},
                },
            },
        }
        for i in range(MEMBERS):
            yield from bound_volume(self.lab, namespace, f"data-{name}-{i}", POSTGRES_USER)
        yield manifest(kinds.STATEFUL_SET, name, namespace, spec=spec)
        budget = {"maxUnavailable": 1, "selector": selector}
        yield manifest(kinds.DISRUPTION_BUDGET, name, namespace, spec=budget)


class Etcd(Database):
    """The lab has no DNS, so each member has a Service of its own. A sidecar labels the leader."""

    name, leads, port = "etcd", "leader", 2379

    def _written_to(self):
        return {"app": self.name}

    async def _containers(self):
        peers = []
        for name in (f"etcd-{i}" for i in range(MEMBERS)):
            own = {"statefulset.kubernetes.io/pod-name": name}
            address = await self._address(name, own, publishNotReadyAddresses=True)
            peers.append(f"{name}=http://{address}:2380")
        script = (
            f"for peer in {' '.join(peers)}; do "
            "case $peer in $NAME=*) own=${peer#*=};; esac; done; "
            f"exec etcd --name=$NAME --data-dir=/data/etcd --initial-cluster={','.join(peers)} "
            "--initial-advertise-peer-urls=$own --listen-peer-urls=http://0.0.0.0:2380 "
            "--advertise-client-urls=http://$ADDRESS:2379 --listen-client-urls=http://0.0.0.0:2379 "
            # The default since 3.5, and slow timers for a busy machine.
            "--pre-vote --heartbeat-interval=300 --election-timeout=3000"
        )
        probe = {"httpGet": {"port": self.port, "path": "/health"}, "periodSeconds": 1}
        return [
            _container("etcd", "sh", "-c", script) | {"readinessProbe": probe | _PATIENT},
            _container("label", "python", "/app/leader_label.py"),
        ]

    async def _ask(self, route, body):
        url = f"http://{(await self.leader())['status']['podIP']}:{self.port}/v3/{route}"
        async with aiohttp.request("POST", url, json=body, raise_for_status=True) as answer:
            return await answer.json()

    async def term(self):
        """It rises with each election."""
        return int((await self._ask("maintenance/status", {}))["raftTerm"])

    async def stored(self):
        first, beyond = (base64.b64encode(key).decode() for key in (b"n", b"o"))
        found = await self._ask("kv/range", {"key": first, "range_end": beyond})
        return {int(base64.b64decode(each["key"])[1:]) for each in found["kvs"]}


class Patroni(Database):
    """It keeps its state in Kubernetes, labels its own pods, and replicates synchronously."""

    name, leads, port = "postgres", "primary", 5432

    def _written_to(self):
        return {"app": self.name, "role": self.leads}

    async def _containers(self):
        config = {
            "scope": self.name,
            "kubernetes": {
                "namespace": self.namespace,
                "scope_label": "app",
                "labels": {"app": self.name},
            },
            "restapi": {"listen": "0.0.0.0:8008", "connect_address": "$(ADDRESS):8008"},
            "name": "$(NAME)",
            "bootstrap": {
                "dcs": {"loop_wait": 2, "ttl": 30, "synchronous_mode": True},
                "initdb": ["no-sync", {"encoding": "UTF8"}],
            },
            "postgresql": {
                "listen": f"0.0.0.0:{self.port}",
                "connect_address": f"$(ADDRESS):{self.port}",
                "data_dir": "/data/postgres",
                "bin_dir": "/postgres",
                "authentication": {"superuser": {"username": "postgres"}}
                | {"replication": {"username": "replicator"}},
                "parameters": {"unix_socket_directories": "/tmp", "timezone": "GMT"},
                "pg_hba": [f"host {what} all all trust" for what in ("all", "replication")],
            },
        }
        probe = {"httpGet": {"port": 8008, "path": "/readiness"}, "periodSeconds": 1}
        return [
            _container("patroni", "python", "-m", "patroni")
            | {"env": [{"name": "PATRONI_CONFIGURATION", "value": json.dumps(config)}]}
            | {"readinessProbe": probe | _PATIENT}
        ]

    async def _ask(self, query):
        address = (await self.leader())["status"]["podIP"]
        async with await psycopg.AsyncConnection.connect(host=address, user="postgres") as database:
            return [row[0] for row in await (await database.execute(query)).fetchall()]

    async def term(self):
        """The timeline, which rises with each promotion."""
        [log] = await self._ask("select pg_walfile_name(pg_current_wal_lsn())")
        return int(log[:8], 16)

    async def stored(self):
        return set(await self._ask("select n from written"))


_PATIENT = {"timeoutSeconds": 5}


def _container(name, *command):
    return {
        "name": name,
        "image": DATABASES,
        "imagePullPolicy": "Never",
        "command": command,
        "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}},
    }


def account(namespace):
    """Lets the members label their pods, and Patroni keep its state."""
    rules = [{"apiGroups": [""], "resources": ["pods", "configmaps", "services"], "verbs": ["*"]}]
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "members"}
    subjects = [{"kind": "ServiceAccount", "name": "default", "namespace": namespace}]
    return (
        manifest(kinds.ROLE, "members", namespace, rules=rules),
        manifest(kinds.ROLE_BINDING, "members", namespace, roleRef=role, subjects=subjects),
    )
