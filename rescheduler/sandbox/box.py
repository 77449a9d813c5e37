"""The `Sandbox` class, which starts a throwaway cluster and controls it."""

import asyncio
import contextlib
import json
import signal
from collections.abc import AsyncIterator, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import msgspec
import yaml

from rescheduler.cluster.decoding.wire import Json
from rescheduler.cluster.kinds import POD, SERVICE_ACCOUNT
from rescheduler.errors import UserError
from rescheduler.kube.client import Api, connect
from rescheduler.kube.failures import ApiError
from rescheduler.kube.watch import list_pages
from rescheduler.sandbox.cleanup import Cleanup
from rescheduler.sandbox.control_plane import ControlPlane
from rescheduler.sandbox.discovery import CRD, Discovery
from rescheduler.sandbox.kubelet import Kubelet
from rescheduler.sandbox.objects import flatten
from rescheduler.sandbox.polling import until
from rescheduler.sandbox.population import Population
from rescheduler.sandbox.processes import START_TIMEOUT, Processes, run_client
from rescheduler.sandbox.prometheus import Prometheus

# Beyond this, restarting the controllers is quicker than letting them react to each deletion.
MANY_PODS = 200


def shipped(name: str) -> Path:
    """Returns the folder `k8s` or `config`, from the wheel or else from the checkout."""
    here = Path(__file__).parent
    packaged = here / "shipped" / name
    return packaged if packaged.is_dir() else here.parents[1] / name


class Sandbox:
    """A throwaway cluster with a real control plane and a simulated kubelet.

    Use it as `async with Sandbox() as box`. No container runs in it. With `stock_rates` its
    controllers and its scheduler send requests no faster than they do by default.
    """

    api: Api
    kubeconfig: Path
    kubelet: Kubelet

    def __init__(
        self,
        prometheus: bool = False,
        api_server_flags: Iterable[str] = (),
        stock_rates: bool = False,
    ) -> None:
        self._stock_rates = stock_rates
        self._api_server_flags = tuple(api_server_flags)
        self._prometheus = Prometheus() if prometheus else None
        self._installed: dict[str, Json] = {}
        # By path, the resource version that each of those had when it was last restored.
        self._restored: dict[str, str] = {}

    @property
    def prometheus(self) -> Prometheus:
        """The sandbox's Prometheus, which only `Sandbox(prometheus=True)` has."""
        if self._prometheus is None:
            raise UserError("This sandbox has no Prometheus. Use Sandbox(prometheus=True).")
        return self._prometheus

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as stack:
            self._processes = stack.enter_context(contextlib.closing(Processes()))
            self._plane = ControlPlane(self._processes, self._stock_rates)
            self._plane.api_server_flags = self._api_server_flags
            self.kubeconfig = self._plane.identities.admin
            await self._plane.start()
            if self._prometheus:
                await stack.enter_async_context(self._prometheus)
            self.api = await stack.enter_async_context(connect(self.kubeconfig, qps=5000))
            self._discovery = Discovery(self.api)
            self._play()
            stack.push_async_callback(self._stop_playing)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    def _play(self) -> None:
        self.kubelet = Kubelet(self.api)
        self._playing = asyncio.create_task(self.kubelet.run(), name="kubelet")

    async def _stop_playing(self) -> None:
        self._playing.cancel()
        await asyncio.wait([self._playing])

    async def halt(self) -> str:
        """Stops the controllers, the scheduler and the kubelet, and returns etcd's address.

        Only the API server and etcd keep running until `resume`.
        """
        self._plane.halted = True
        self._plane.stop_controllers()
        await self._stop_playing()
        return self._plane.etcd

    async def resume(self) -> None:
        """Starts what `halt` stopped."""
        self._plane.halted = False
        await self._plane.start_controllers()
        self._play()

    async def add(self, *objects: Json | Iterable[Any]) -> None:
        """Creates any manifests, and waits until bound pods run and owners have counted them."""
        await Population(self.api, self._discovery, flatten(*objects)).create()

    async def pods(self, namespace: str = "", **labels: str) -> list[Json]:
        """Lists the pods with these labels that are not terminating."""
        selector = ",".join(f"{key}={value}" for key, value in labels.items())
        pages = list_pages(self.api, POD, namespace=namespace, label_selector=selector)
        found = [msgspec.json.decode(item) async for page in pages for item in page]
        return [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]

    async def kubeconfig_for(self, namespace: str, service_account: str) -> Path:
        """Writes a kubeconfig with a service account's token, valid for a day."""
        path = SERVICE_ACCOUNT.path(namespace, service_account, "token")
        issued = await self.api.create(path, {"spec": {"expirationSeconds": 24 * 3600}})
        user = f"{namespace}.{service_account}"
        return self._plane.identities.write_kubeconfig(user, issued["status"]["token"])

    async def kubectl(self, *args: str | Path, input: str = "") -> str:
        """Runs kubectl as an administrator and returns its output."""
        return await run_client("kubectl", self.kubeconfig, *args, input=input)

    async def install(self, kustomization: Path | None = None) -> None:
        """Applies the shipped manifests, and from then on `reset` returns to them.

        Deployments get no replicas: their pods would run nothing, yet take room on the nodes.
        """
        rendered = await self.kubectl("kustomize", kustomization or shipped("k8s"))
        manifests = [each for each in yaml.safe_load_all(rendered) if each]
        for each in manifests:
            if each["kind"] == "Deployment":
                each["spec"]["replicas"] = 0
        await self.kubectl("apply", "-f", "-", input="\n".join(map(json.dumps, manifests)))
        await self._discovery.await_crds()
        for each in manifests:
            if each["kind"] != CRD.name:
                self._installed[await self._discovery.path_of(each)] = each

    async def apply_crds(self, folder: Path) -> None:
        """Applies a folder's CRDs, and waits until their kinds can be used."""
        await self.kubectl("apply", "--server-side", "-f", folder.resolve())
        await self._discovery.await_crds()

    async def uninstall(self) -> None:
        """Undoes `install`, but for CRDs, and resets."""
        self._installed.clear()
        await self.reset()

    async def reset(self, *, restore: bool = True) -> None:
        """Empties the cluster, but for CRDs and what `install` applied.

        Without `restore` those keep their edits, which a service that stays running relies on.
        """
        kinds = await self._discovery.stored_kinds()
        if (await self.api.get(POD.path(), limit=MANY_PODS))["metadata"].get("continue"):
            self._plane.stop_controllers()
        try:
            await Cleanup(self.api, kinds, self._installed.values()).run()
        finally:
            await self._plane.start_controllers()
        for path, manifest in self._installed.items() if restore else ():
            await self._restore(path, manifest)
        self.kubelet.reset()
        if self._prometheus:
            await self._prometheus.reset()

    @contextlib.contextmanager
    def paused(self, program: str) -> Iterator[None]:
        """Suspends "kube-scheduler" or "kube-controller-manager" within the context."""
        self._processes.send_signal(program, signal.SIGSTOP)
        try:
            yield
        finally:
            self._processes.send_signal(program, signal.SIGCONT)

    async def restart_api_server(self) -> None:
        """Kills and restarts the API server, and waits until the cluster works again.

        Every connection breaks.
        """
        await self._restart(forget_history=False)

    @contextlib.asynccontextmanager
    async def api_server_flags(self, *flags: str) -> AsyncIterator[None]:
        """Runs the API server with these flags too within the context, by restarting it twice."""
        before = self._plane.api_server_flags
        self._plane.api_server_flags += flags
        try:
            await self.restart_api_server()
            yield
        finally:
            self._plane.api_server_flags = before
            await self.restart_api_server()

    async def expire_watches(self, timeout: float = START_TIMEOUT) -> None:
        """Compacts etcd and restarts the API server.

        Every earlier resource version and continue token then gets a 410.
        """
        await self._restart(forget_history=True, timeout=timeout)

    async def _restart(self, forget_history: bool, timeout: float = START_TIMEOUT) -> None:
        await self._plane.restart(forget_history, timeout)
        if not self._plane.halted:
            await until(lambda: self.kubelet.watch.synced, what="the kubelet to reconnect")

    async def _restore(self, path: str, manifest: Json) -> None:
        while current := await self.api.find(path):
            version = current["metadata"]["resourceVersion"]
            if version == self._restored.get(path):
                return
            metadata = manifest["metadata"] | {"resourceVersion": version}
            try:
                written = await self.api.replace(path, manifest | {"metadata": metadata})
                self._restored[path] = written["metadata"]["resourceVersion"]
                return
            except ApiError as error:
                # A conflict is a controller writing the status meanwhile.
                if error.status != 409:
                    raise
        await self.add(manifest)
