"""Runs the checks in order. One that cannot be made says so, and the others go on."""

import contextlib
import time
from collections.abc import Awaitable
from pathlib import Path

from msgspec.structs import replace

from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.doctor import admission, installation, leader, measurements
from rescheduler.doctor.dry_runs import ImpersonatingCredentials
from rescheduler.doctor.finding import Finding
from rescheduler.doctor.installation import Installation
from rescheduler.errors import UserError
from rescheduler.kube.client import Api
from rescheduler.kube.failures import ApiError
from rescheduler.kube.informers import Progress, read_once
from rescheduler.kube.installed import NAME, config_title, installed_policy, sparing, watched_pools
from rescheduler.planner import movability, pool_beliefs
from rescheduler.telemetry.traffic import TrafficSource

# These take more rights than the others, and an account that lacks those gets only a warning.
_OPTIONAL = ("Leader", "Planning", "Policies", "Detach", "Movable", "Pools")
_MOST_POOLS = 10


async def run_checks(
    credentials: ImpersonatingCredentials,
    policy: Policy | None,
    traffic_file: Path | None,
    progress: Progress,
) -> dict[str, Finding]:
    """Runs every check, and returns the findings by the check's name.

    `policy`, if given, takes the place of the installed config.
    """
    api = Api(credentials, None, compressed=True)
    # A server that is down, or that refuses our credentials, is one error and not one for each.
    await api.get("/version")
    checks = _Checks(api, await installation.find(api), policy, progress)
    await checks.run(credentials, traffic_file)
    return checks.found


class _Checks:
    """One run of the checks, with the config and the snapshot that several of them share."""

    def __init__(
        self, api: Api, installed: Installation, policy: Policy | None, progress: Progress
    ) -> None:
        self._api, self._installed, self._policy, self._progress = api, installed, policy, progress
        self._snapshot: Snapshot | None = None
        self.found: dict[str, Finding] = {}

    async def run(self, credentials: ImpersonatingCredentials, traffic_file: Path | None) -> None:
        """Fills `found`."""
        api, installed, check = self._api, self._installed, self._check
        configured = await self._installed_policy() or self._policy or Policy()
        has_crds = await check("CRDs", installation.crds(api))
        await check("Permissions", installation.permissions(api, installed, configured))
        await check("Policies", self._policies(credentials))
        if has_crds:
            await check("Webhook", installation.webhook(api, installed, configured))
        else:
            self._wait_for("CRDs", "Webhook")
        if await check("Leader", leader.leader(api, installed)):
            await check("Planning", self._planning())
        else:
            self._wait_for("Leader", "Planning")
        await check("Pause", installation.emergency_stop(api, installed))
        await check("Config", self._config())
        if self._policy is None:
            self._wait_for(
                "Config", "Detach", "Movable", "Pools", "PauseWhen", "Prometheus", "Traffic"
            )
            return
        policy = sparing(self._policy, installed.namespace)
        await check("Detach", self._detach(credentials, policy))
        await check("Movable", self._movable(policy))
        await check("Pools", self._pools(policy))
        await check("PauseWhen", measurements.pause_when(policy))
        if await check("Prometheus", measurements.prometheus(policy)) or traffic_file:
            await check("Traffic", self._traffic(policy, traffic_file))
        else:
            self._wait_for("Prometheus", "Traffic")

    async def _check(self, name: str, work: Awaitable[Finding]) -> bool:
        """Records a check's finding, and returns whether it was made and has not failed."""
        self._progress(f"Checking {name}")
        try:
            self.found[name] = await work
        except UserError as error:
            self.found[name] = _unchecked(error, name in _OPTIONAL)
            return False
        return self.found[name].state != "failed"

    def _wait_for(self, first: str, *names: str) -> None:
        state = self.found[first].state
        for name in names:
            self.found[name] = Finding(state, "Cannot be checked yet.", f"Mend {first} first.")

    async def _cluster(self) -> Snapshot:
        self._snapshot = self._snapshot or await read_once(self._api, self._progress)
        return self._snapshot

    async def _config(self) -> Finding:
        namespace = self._installed.namespace
        name = "The config file" if self._policy else config_title(namespace)
        try:
            policy = self._policy or await installed_policy(self._api, namespace)
        except ApiError:
            raise
        except UserError as error:
            edit = f"Run `kubectl -n {namespace} edit configmap {NAME}`."
            return Finding("failed", str(error), edit)
        if policy is None and self._installed.account:
            self._policy = Policy(mode="observe")
            fact = f"{name} does not exist, so a replica that starts now moves no pod."
            return Finding("warning", fact, installation.APPLY)
        verdict = "is valid" if policy else "does not exist, so the defaults hold"
        self._policy = policy or Policy()
        return Finding("ok", f"{name} {verdict}. The mode is {self._policy.mode}.")

    async def _installed_policy(self) -> Policy | None:
        """Returns the ConfigMap's config, if it has a valid one. `_config` says why not."""
        with contextlib.suppress(UserError):
            return await installed_policy(self._api, self._installed.namespace)
        return None

    async def _planning(self) -> Finding:
        # The leader may follow either config.
        known = self._policy, await self._installed_policy()
        interval = max((each.interval for each in known if each), default=Policy().interval)
        return await leader.planning(self._api, self._installed, interval)

    async def _policies(self, credentials: ImpersonatingCredentials) -> Finding:
        pods: list[Pod] = []
        # They hold in every namespace, whatever the config's scope. With no pod, they are read.
        with contextlib.suppress(UserError):
            anywhere = sparing(Policy(), self._installed.namespace)
            pods = admission.sample_pods(await self._cluster(), anywhere)
        return await admission.policies(credentials, self._installed, pods)

    async def _detach(self, credentials: ImpersonatingCredentials, policy: Policy) -> Finding:
        if self._installed.read_only:
            return Finding("off", "The installation is read-only, so no pod is detached.")
        if not policy.surge:
            return Finding("off", "surge is false, so no pod is detached.")
        pods = admission.sample_pods(await self._cluster(), policy)
        return await admission.detaching(credentials, self._installed, pods)

    async def _movable(self, policy: Policy) -> Finding:
        snapshot = await self._cluster()
        counted = movability(snapshot, policy, time.time()) if snapshot.nodes else None
        if counted is None or not counted.pods:
            return Finding("off", "No application pod is running.")
        if counted.movable:
            return Finding("ok", str(counted))
        return Finding("warning", str(counted), "`rescheduler plan` says why each pod stays.")

    async def _pools(self, policy: Policy) -> Finding:
        watched = await watched_pools(self._api, self._installed.namespace)
        snapshot = replace(await self._cluster(), pool_history=watched)
        if not (pools := pool_beliefs(snapshot, policy, time.time())):
            return Finding("off", "No node is in a pool that an autoscaler could own.")
        rest = len(pools) - _MOST_POOLS
        more = [f"`rescheduler plan -o json` lists {rest:,} more."] if rest > 0 else []
        return Finding("ok", " ".join([*map(str, pools[:_MOST_POOLS]), *more]))

    async def _traffic(self, policy: Policy, file: Path | None) -> Finding:
        traffic = await TrafficSource(file).read(policy.prometheus, policy.traffic)
        if finding := measurements.source(traffic):
            return finding
        return measurements.mapping(replace(await self._cluster(), traffic=traffic))


def _unchecked(error: UserError, optional: bool) -> Finding:
    if isinstance(error, ApiError) and error.status == 403:
        fact = f"Cannot be checked: {error.message}."
        remedy = "Run doctor as an account with that right, such as an administrator's."
        return Finding("warning" if optional else "failed", fact, remedy)
    return Finding("failed", "Cannot be checked.", str(error))
