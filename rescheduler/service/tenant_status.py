"""Each Tenant's status, written only when it changes."""

import time

import msgspec

from rescheduler.cluster import kinds
from rescheduler.cluster.moves import timestamp
from rescheduler.cluster.snapshot import Snapshot
from rescheduler.cluster.tenants import Tenant
from rescheduler.kube.client import Api, Json
from rescheduler.placement.result import Plan, PlannedMove, TenantReport

_DECISIONS_KEPT = 5
_NAMESPACES_LISTED = 100


class TenantStatus:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._written: dict[str, Json] = {}

    async def publish(self, snapshot: Snapshot, plan: Plan) -> None:
        written = {}
        for report in plan.tenants:
            if not report.declared:
                continue
            tenant = snapshot.tenants[report.name]
            path = kinds.TENANT.path(name=tenant.name, subresource="status")
            old = self._written.get(tenant.uid)
            if old is None:
                old = (await self._api.find(path) or {}).get("status") or {}
            new = _status(tenant, report, [m for m in plan.moves if m.tenant == report.name], old)
            if new != old:
                await self._api.patch(path, [{"op": "add", "path": "/status", "value": new}])
            self._written[tenant.uid] = written[tenant.uid] = new
        self._written = written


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
