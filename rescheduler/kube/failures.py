"""The errors of requests to the API server, with messages that name a remedy."""

import re
from typing import Any

import msgspec

from rescheduler.cluster.kinds import MOVE
from rescheduler.errors import UserError

_DENIED = re.compile(r'cannot (\w+) resource "([^"]+)"')


class Unreachable(UserError):
    """A request that got no usable answer.

    A write that ends this way may or may not have happened.
    """


class ApiError(UserError):
    """A request that the API server answered with an error status.

    `causes` holds the Status's `details.causes`, each with a `reason` and a `message`.
    """

    def __init__(self, method: str, path: str, status: int, body: bytes) -> None:
        answer = _decode_status(body)
        details = answer.get("details") or {}
        self.status = status
        self.reason: str = answer.get("reason", "")
        self.message: str = answer.get("message") or body[:300].decode(errors="replace").strip()
        self.causes: list[dict[str, str]] = details.get("causes") or []
        super().__init__(self._explain(method, path, names_object="name" in details))

    @property
    def lacks_right(self) -> bool:
        """Whether RBAC denied the request, as opposed to admission."""
        return self.status == 403 and _DENIED.search(self.message) is not None

    @property
    def throttled(self) -> bool:
        """Whether the API server was too busy to look at it. A budget or a webhook did look."""
        refused = self.caused_by("DisruptionBudget") or "admission webhook" in self.message
        return self.status == 429 and not refused

    def caused_by(self, reason: str) -> bool:
        """Returns whether one of the causes has this reason."""
        return any(cause.get("reason") == reason for cause in self.causes)

    def _explain(self, method: str, path: str, names_object: bool) -> str:
        if self.status == 401:
            return "The API server rejected our credentials. Log in again or renew the kubeconfig."
        if self.status == 403 and (denied := _DENIED.search(self.message)):
            return (
                f"{self.message}. Grant that account `{denied[1]}` on `{denied[2]}`; "
                "the roles in k8s/ hold all that the rescheduler needs."
            )
        if self.status == 404 and not names_object and path.startswith(f"/apis/{MOVE.group}/"):
            return (
                f"The cluster does not serve {path}: the {MOVE.group} CRDs are not installed. "
                "Run `kubectl apply -f k8s/crds`."
            )
        return f"The API server answered {self.status} to {method} {path}: {self.message}"


def passes(error: UserError) -> bool:
    """Whether a failure says nothing of the request itself, so that a later try may succeed.

    That is no answer, throttling, a lapsed token, a lost race, or a server or store that is down.
    """
    if not isinstance(error, ApiError):
        return True
    store_is_down = error.status == 500 and "etcdserver" in error.message
    return error.throttled or store_is_down or error.status in (401, 409, 502, 503, 504)


def _decode_status(body: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(body, type=dict[str, Any])
    except msgspec.DecodeError:  # Throttling, unknown paths and proxies answer in plain text.
        return {}
