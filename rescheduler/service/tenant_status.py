"""Each Tenant's status, written only when it changes."""

import logging
import time
from collections import Counter

import msgspec

from rescheduler.cluster import kinds
from rescheduler.cluster.decoding.wire import Json
from rescheduler.cluster.records.moves import timestamp
from rescheduler.cluster.records.tenants import Tenant
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.kube.client import Api
from rescheduler.kube.failures import ApiError
from rescheduler.planner import Plan, PlannedMove, TenantReport

log = logging.getLogger(__name__)

_DECISIONS_KEPT = 5
_NAMESPACES_LISTED = 100


class TenantStatus:
    """Writes each Tenant's share, problems and latest decisions into its status."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._written: dict[str, Json] = {}

    async def publish(self, snapshot: Snapshot, plan: Plan) -> None:
        """Updates the status of each Tenant for which this plan changes it."""
        present = {tenant.uid for tenant in snapshot.tenants.values()}
        self._written = {uid: each for uid, each in self._written.items() if uid in present}
        proposed = Counter(move.spec.tenant for move in snapshot.moves.values() if move.proposed)
        for report in (report for report in plan.tenants if report.declared):
            moves = [move for move in plan.moves if move.tenant == report.name]
            tenant = snapshot.tenants[report.name]
            try:
                await self._write(tenant, report, moves, proposed[tenant.name])
            except ApiError as error:
                # One that was deleted during the cycle must not hold up the others.
                if error.status != 404:
                    log.warning("Cannot write the status of Tenant %s: %s", report.name, error)

    async def _write(
        self, tenant: Tenant, report: TenantReport, moves: list[PlannedMove], proposed: int
    ) -> None:
        path = kinds.TENANT.path(name=tenant.name, subresource="status")
        old = self._written.get(tenant.uid)
        if old is None:
            old = (await self._api.get(path)).get("status") or {}
        new = _status(tenant, report, moves, old) | {"proposedMoves": proposed}
        if new != old:
            await self._api.patch(path, [{"op": "add", "path": "/status", "value": new}])
        self._written[tenant.uid] = new


def _decision(move: PlannedMove) -> Json:
    matrix = msgspec.to_builtins(move.alternatives)
    names = {"pod": move.pod, "from": move.origin, "to": move.target}
    return names | {"gain": move.gain, "reason": move.reason, "matrix": matrix}


def _status(tenant: Tenant, report: TenantReport, moves: list[PlannedMove], old: Json) -> Json:
    earlier = old.get("decisions", [])
    # In observe mode each cycle decides the same again, and that is no change.
    known = {(each["pod"], each["to"]) for each in earlier}
    fresh = [_decision(m) for m in moves[:_DECISIONS_KEPT] if (m.pod, m.target) not in known]
    problems = report.problems
    condition = {
        "type": "Valid",
        "status": str(not problems),
        "reason": problems[0][0] if problems else "Accepted",
        "message": "; ".join(message for _, message in problems)[:4096],
        "observedGeneration": tenant.generation,
    }
    before: Json = next(iter(old.get("conditions", ())), {})
    since = (
        before.get("lastTransitionTime") if before.get("status") == condition["status"] else None
    )
    return {
        "namespaceCount": len(report.namespaces),
        "namespaces": report.namespaces[:_NAMESPACES_LISTED],
        "dominantShare": round(report.dominant_share, 2),
        "entitlement": round(report.entitlement, 2),
        "misplacedPods": report.misplaced,
        "weights": report.weights,
        "decisions": (fresh + earlier)[:_DECISIONS_KEPT],
        "conditions": [condition | {"lastTransitionTime": since or timestamp(int(time.time()))}],
    }
