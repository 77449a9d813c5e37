"""One replica: it always watches and serves the webhook, and it plans and moves while it leads."""

import asyncio
import logging
import math
import secrets
import socket
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from rescheduler.cluster import kinds
from rescheduler.cluster.store.successions import Successions
from rescheduler.config.policy import Policy
from rescheduler.config.scope import opted_in
from rescheduler.errors import UserError, ungrouped
from rescheduler.kube import installed
from rescheduler.kube.access import SERVICE_ACCOUNT
from rescheduler.kube.client import Api, connect
from rescheduler.kube.informers import InformerCache
from rescheduler.kube.lease import Lease
from rescheduler.kube.permissions import lacking
from rescheduler.kube.state_object import ReadOnlyState, StateObject
from rescheduler.moves.assist import Assistant
from rescheduler.moves.dependencies import Dependencies
from rescheduler.moves.orphans import OrphanCollector, lift_all_gates, release_known
from rescheduler.moves.pod_index import PodIndex
from rescheduler.moves.writer import MoveWriter
from rescheduler.planner import Choice, PlanningCache, precompute_choices, warm_up
from rescheduler.runtime.clock import Clock
from rescheduler.runtime.conditional_lock import ConditionalLock
from rescheduler.runtime.pace import Pace
from rescheduler.runtime.serving import serve
from rescheduler.runtime.threads import in_background
from rescheduler.service import endpoints, interpreter, rights
from rescheduler.service.leader import Leader, retry_on_exception
from rescheduler.service.measurements import LONGEST_WAIT_FOR_READINGS, Measurements
from rescheduler.service.metrics import Metrics
from rescheduler.service.profile_keeper import ProfileKeeper
from rescheduler.service.report_route import ReportRoute
from rescheduler.service.settings import Settings
from rescheduler.telemetry.stored_profiles import StoredProfiles
from rescheduler.webhook import certificates
from rescheduler.webhook import server as webhook
from rescheduler.webhook.hints import Hints
from rescheduler.webhook.placement_cache import PlacementCache
from rescheduler.webhook.registration import Registration

log = logging.getLogger(__name__)

# Within terminationGracePeriodSeconds of k8s/deployment.yaml.
_SHUTDOWN_TIMEOUT = 30.0
_LONGEST_LIST = 8.0
_RIGHTS_CHECK = 5.0
_OLDEST_CHOICES = 300.0
# From so many pods on, models of the cluster are built one at a time, to stay within the memory.
_MANY_PODS = 50_000
_OWN_NAMESPACE = SERVICE_ACCOUNT / "namespace"


@dataclass(frozen=True)
class Options:
    """The flags of `rescheduler run`."""

    kubeconfig: Path | None
    context: str | None
    config: Path | None
    traffic: Path | None
    listen: tuple[str, int]
    webhook_listen: tuple[str, int]
    webhook_url: str | None
    lease_duration: float
    watch_silence: float
    certificate_lifetime: timedelta


async def run(options: Options, stop: asyncio.Event) -> None:
    """Connects to the cluster and runs one replica until `stop` is set."""
    interpreter.tune()
    # Beside the API server, compressing long lists costs it more than sending them.
    async with connect(options.kubeconfig, options.context, qps=200, compressed=False) as api:
        in_cluster = options.kubeconfig is None and _OWN_NAMESPACE.exists()
        own = _OWN_NAMESPACE.read_text().strip() if in_cluster else None
        namespace = own or await installed.find_namespace(api)
        with ungrouped():
            await Replica(api, options, namespace, in_cluster, Clock()).run(stop)


class Replica:
    """One process of the service. It builds the parts and runs their tasks."""

    def __init__(
        self, api: Api, options: Options, namespace: str, in_cluster: bool, clock: Clock
    ) -> None:
        self._api, self._options, self._namespace = api, options, namespace
        self._metrics = Metrics()
        self._informers = informers = InformerCache(api, silence=options.watch_silence)
        self._observing = Policy(), Policy(mode="observe")
        self._settings = settings = Settings(
            api, namespace, options.config, self._metrics, in_cluster
        )
        self._measurements = Measurements(api, informers, options.traffic, clock.time)
        identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._lease = Lease(
            api, namespace, installed.NAME, identity, duration=options.lease_duration
        )
        writer = MoveWriter(api, informers, clock, self._metrics.finished)
        self._deps = Dependencies(
            api,
            informers,
            PodIndex(informers.store, clock),
            Successions(informers.store, clock.monotonic),
            writer,
            self._policy,
            self._measurements.pauses,
            PlanningCache(),
            ConditionalLock(lambda: len(informers.store.view().pods) >= _MANY_PODS),
            clock,
        )
        self._placements = PlacementCache(informers.store)
        self._hints = Hints(
            informers.store,
            self._placements,
            self._deps.successions,
            self._policy,
            lambda: self._lease.held,
        )
        self._certificates = certificates.Certificates(
            StateObject(api, kinds.SECRET, namespace, installed.SECRET),
            Registration(api, namespace, options.webhook_url),
            options.certificate_lifetime,
        )
        self._assistant = Assistant(self._deps, self._measurements.snapshot, self._leaderless)
        self._leader = Leader(
            self._deps,
            namespace,
            self._lease,
            self._measurements,
            self._metrics,
            self._placements,
            self._hints,
        )
        # Whether our account may write nothing but the Lease. `run` finds that out.
        self._read_only = False
        informers.store.listeners.append(self._leader.timer.note)
        settings.listeners.append(self._leader.timer.wake)

    def _policy(self) -> Policy:
        """Returns the config in force, which only observes if we are stopped or read-only."""
        policy, view = self._settings.policy, self._informers.store.view()
        # The view knows our namespace only if we may read ClusterRoleBindings.
        own = view.namespaces.get(self._namespace)
        if not (self._read_only or view.paused or (own and own.paused)):
            return policy
        if self._observing[0] is not policy:
            self._observing = policy, replace(policy, mode="observe")
        return self._observing[1]

    def _leaderless(self) -> float:
        return self._lease.vacant_for if self._hints.active else math.inf

    async def _holds(self, namespace: str, pod: str) -> str:
        why = await self._assistant.holds(namespace, pod)
        self._metrics.held_evictions.inc(bool(why))
        return why

    async def run(self, stop: asyncio.Event) -> None:
        """Checks the config and our rights, serves until `stop` is set, and then shuts down."""
        options, deps = self._options, self._deps
        await self._settings.load()
        await self._informers.check()
        scope = self._settings.policy.scope.namespaces
        lacks = partial(lacking, self._api)
        self._read_only = await rights.check_at_start(lacks, self._namespace, scope)
        if options.traffic:
            # A bad file ends the process here. Prometheus is asked later, beside the watches.
            await self._measurements.refresh(self._settings.policy)
        status = endpoints.application(self._metrics, deps, lambda: self._hints.active)
        report = ReportRoute(deps, self._measurements, lambda: self._settings.policy, self._lease)
        status.router.add_get("/report", report.answer)
        work: dict[str, Callable[[], Coroutine[None, None, None]]] = {
            "watches": self._informers.run,
            "config": self._settings.run,
            "profiles": partial(retry_on_exception, self._keep_profiles),
            "serving": self._serve,
        }
        async with AsyncExitStack() as stack:
            admission = await stack.enter_async_context(AsyncExitStack())
            if self._read_only:
                log.warning("Our account may not move pods, so this replica only observes")
                work["rights"] = partial(self._stop_once_allowed_to_move, stop)
            else:
                await self._certificates.refresh()
                app, tls = webhook.application(self._hints, self._holds), self._certificates.context
                await admission.enter_async_context(
                    serve(app, options.webhook_listen, "--webhook-listen", tls)
                )
                work["certificates"] = self._certificates.keep_current
                work["orphans"] = OrphanCollector(deps).run
                work["assist"] = self._assistant.run
            await stack.enter_async_context(serve(status, options.listen, "--listen"))
            group = await stack.enter_async_context(asyncio.TaskGroup())
            tasks = [group.create_task(each(), name=name) for name, each in work.items()]
            await stop.wait()
            log.info("Stopping")
            self._leader.stop()
            # Hanging up sends the API server to another replica, which can still steer.
            await admission.aclose()
            self._hints.active = False
            if not self._read_only:
                await self._shut_down()
            for task in tasks:
                task.cancel()
        log.info("Stopped")

    async def _stop_once_allowed_to_move(self, stop: asyncio.Event) -> None:
        """Ends a read-only replica whose account has gained rights, so that it starts anew."""
        while not stop.is_set():
            await asyncio.sleep(_RIGHTS_CHECK)
            # The watches report an API server that does not answer.
            with suppress(UserError):
                if not await rights.is_read_only(partial(lacking, self._api)):
                    log.info("Our account may now move pods, which takes a restart")
                    stop.set()

    async def _keep_profiles(self) -> None:
        state = ReadOnlyState if self._read_only else StateObject
        stored = StoredProfiles(self._api, self._namespace, state)
        source, fresh = self._measurements.profile_source, self._measurements.fresh_usage
        keeper = ProfileKeeper(source, stored, fresh, self._deps.clock)
        await keeper.run(self._policy, lambda: self._lease.leading)

    async def _serve(self) -> None:
        """Waits for the watches and the kernels, turns steering on, and stands for election."""
        async with asyncio.TaskGroup() as tasks:
            reading = tasks.create_task(self._measurements.refresh(self._settings.policy))
            measured = asyncio.wait([reading], timeout=LONGEST_WAIT_FOR_READINGS)
            await asyncio.gather(self._informers.first_sync(), in_background(warm_up), measured)
            interpreter.freeze_heap()
            self._deps.successions.active = True
            self._hints.active = not self._leader.stopping
            log.info("Ready", extra={"facts": {"mode": self._policy().mode}})
            tasks.create_task(retry_on_exception(self._precompute_placements), name="placements")
            await self._lease.lead(partial(self._leader.lead, self._read_only))

    async def _precompute_placements(self) -> None:
        """Keeps the webhook's choices of node for new pods current.

        Every replica answers the webhook, so each computes its own.
        """
        pace = Pace()
        while True:
            policy, view = self._policy(), self._informers.store.view()
            steered = [name for name in view.namespaces if opted_in(view, policy, name)]
            if pace.due((steered, policy)) and self._informers.synced:
                if steered and not self._lease.leading:
                    await self._measurements.refresh(policy)
                async with self._deps.planning.hold():
                    with pace.working((steered, policy), _OLDEST_CHOICES, policy.interval):
                        self._placements.renew(await self._choices(policy) if steered else {})
            await asyncio.sleep(min(policy.interval, 2.0))

    async def _choices(self, policy: Policy) -> dict[str, list[Choice]]:
        deps, snapshot = self._deps, self._measurements.snapshot()
        leading = self._lease.leading

        def choices() -> dict[str, list[Choice]]:
            # They take the steered workloads to be in mid-rollout, and the leader's cycles do not.
            # The copy ends in this thread, or the next collection would walk it on the loop.
            cache = deps.cache.copy() if leading else deps.cache
            return precompute_choices(snapshot, policy, deps.clock.time(), cache)

        return await deps.planning.in_thread(choices)

    async def _shut_down(self) -> None:
        """Frees every gated or detached pod: this may be an uninstall, with no successor."""
        try:
            async with asyncio.timeout(_SHUTDOWN_TIMEOUT):
                # A pod that we gated a moment ago may not be stored yet.
                await asyncio.sleep(0.2)
                await self._await_a_leader()
                if self._leader.dispatcher:
                    await self._leader.dispatcher.shut_down()
                    await self._release()
        except (UserError, TimeoutError) as error:
            cause = str(error) or "Time ran out."
            log.error("Pods may be left gated or detached; run `rescheduler release`. %s", cause)

    async def _release(self) -> None:
        """Frees the pods that we know of, and then any that only a list shows.

        A server that reads its lists from etcd takes long over a large cluster's pods.
        """
        try:
            moves = self._informers.store.view().moves.values()
            await release_known(self._api, self._deps.pod_index, moves)
        except UserError as error:
            log.warning("%s", error)
        try:
            async with asyncio.timeout(_LONGEST_LIST):
                await lift_all_gates(self._api)
        except TimeoutError:
            if self._deps.pod_index.gated or not self._informers.synced:
                raise

    async def _await_a_leader(self) -> None:
        """Waits, while pods are gated or detached, until a leader proves alive or we lead.

        They are the leader's to free. If it has died, that falls to us.
        """
        pod_index = self._deps.pod_index
        # The first renewal that we see may be a dead leader's last.
        alive = self._lease.renewals + 2
        while (pod_index.gated or pod_index.detached) and not self._leader.dispatcher:
            if self._lease.renewals >= alive and not self._lease.leading:
                return
            await asyncio.sleep(0.1)
