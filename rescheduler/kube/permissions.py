"""Asks the API server what an account may do, so that a missing permission shows early."""

import asyncio
import shlex
from collections.abc import Iterable
from typing import NamedTuple

from rescheduler.cluster import kinds
from rescheduler.cluster.decoding.wire import Json
from rescheduler.cluster.kinds import Kind
from rescheduler.cluster.records.rbac import user_name
from rescheduler.cluster.store.snapshot import SOURCES, Source
from rescheduler.errors import UserError
from rescheduler.kube.client import Api
from rescheduler.kube.failures import ApiError

_AUTHORIZATION = "authorization.k8s.io/v1"
_OWN_REVIEW = Kind("SelfSubjectAccessReview", _AUTHORIZATION, "selfsubjectaccessreviews", False)
_REVIEW = Kind("SubjectAccessReview", _AUTHORIZATION, "subjectaccessreviews", False)
_IDENTITY = Kind("SelfSubjectReview", "authentication.k8s.io/v1", "selfsubjectreviews", False)
# Each review under way takes a connection, and hundreds of handshakes time out on a busy server.
_AT_ONCE = 10


class Right(NamedTuple):
    """A permission to use one verb on a resource, optionally limited by namespace and name."""

    verb: str
    kind: Kind
    subresource: str = ""
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        resource = "/".join(filter(None, (self.kind.plural, self.subresource)))
        which = "/".join(filter(None, (self.namespace, self.name)))
        return f"`{self.verb}` on `{resource}` {which}".rstrip()


class Account(NamedTuple):
    """A ServiceAccount, by namespace and name."""

    namespace: str
    name: str

    @property
    def user(self) -> str:
        """The user name that the account authenticates as."""
        return user_name(self.namespace, self.name)

    def subject(self) -> Json:
        """Returns the account's user and groups, as a SubjectAccessReview takes them."""
        accounts = "system:serviceaccounts"
        groups = [accounts, f"{accounts}:{self.namespace}", "system:authenticated"]
        return {"user": self.user, "groups": groups}


async def _allowed(api: Api, right: Right, account: Account | None) -> bool:
    attributes = right._asdict() | {"group": right.kind.group, "resource": right.kind.plural}
    del attributes["kind"]
    spec = {"resourceAttributes": attributes} | (account.subject() if account else {})
    review = await api.create((_REVIEW if account else _OWN_REVIEW).path(), {"spec": spec})
    return bool(review["status"]["allowed"])


async def lacking(api: Api, rights: Iterable[Right], account: Account | None = None) -> list[Right]:
    """Returns those of `rights` that `account` lacks, or by default that we lack.

    Asking about another account needs `create` on SubjectAccessReviews.
    """
    wanted = list(rights)
    # If we may not ask, one request finds that out.
    answers = [await _allowed(api, wanted[0], account)]
    for start in range(1, len(wanted), _AT_ONCE):
        batch = wanted[start : start + _AT_ONCE]
        answers += await asyncio.gather(*(_allowed(api, right, account) for right in batch))
    return [right for right, ok in zip(wanted, answers, strict=True) if not ok]


async def own_user(api: Api) -> str:
    """Returns the user name that the API server knows us by, or "" if it does not say."""
    try:
        return str((await api.create(_IDENTITY.path(), {}))["status"]["userInfo"]["username"])
    except ApiError:
        return ""


async def served(api: Api, kind: Kind) -> bool:
    """Returns whether the API server serves an optional kind.

    It asks discovery, because a list is answered with 403 before 404.
    """
    try:
        found = await api.get(f"/apis/{kind.api_version}")
    except ApiError as error:
        return error.status != 404
    return any(each["name"] == kind.plural for each in found.get("resources") or ())


class ReadAccess(NamedTuple):
    """Which of the kinds that planning reads this account may list."""

    readable: list[Kind]
    # Denied optional kinds, without which a plan is poorer but still safe.
    unreadable: frozenset[Kind]
    warnings: list[str]


async def check_read_access(api: Api) -> ReadAccess:
    """Finds out which of the kinds that planning reads this account may list.

    If a required kind is denied, it raises one error that names all that is missing.
    """
    custom = (*kinds.OURS, *kinds.ADD_ONS)
    present = [s for s in SOURCES if s.kind not in custom or await served(api, s.kind)]
    # The first alone, so that a server that is down is waited for only once.
    listable = [await _listable(api, present[0])]
    listable += await asyncio.gather(*(_listable(api, source) for source in present[1:]))
    denied = [source for source, ok in zip(present, listable, strict=True) if not ok]
    readable = [source.kind for source in present if source not in denied]
    if not denied:
        return ReadAccess(readable, frozenset(), [])
    remedy = await _grant_command(api, denied)
    if needed := [s.kind.plural for s in denied if not s.without and s.kind not in kinds.OURS]:
        names = ", ".join(f"`{name}`" for name in needed)
        raise UserError(
            f"This account lacks `list` on {names} in the whole cluster, and no plan is safe "
            f"without that. {remedy[0].upper()}{remedy[1:]}"
        )
    warnings = [
        f"{source.kind.plural} cannot be read, so the plan assumes there are none"
        for source in denied
        if source.kind in kinds.OURS
    ]
    return ReadAccess(readable, frozenset(s.kind for s in denied if s.without), [*warnings, remedy])


async def _listable(api: Api, source: Source) -> bool:
    try:
        await api.get_raw(source.kind.path(), limit=1, fieldSelector=source.field_selector)
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return False
    return True


async def _grant_command(api: Api, denied: list[Source]) -> str:
    """A role's names hold for all its resources, so a single object gets a role of its own."""
    user, commands = shlex.quote(await own_user(api) or "USER"), []
    for only in dict.fromkeys(source.only for source in denied):
        chosen = (source.kind for source in denied if source.only == only)
        resources = ",".join(f"{kind.plural}.{kind.group}".rstrip(".") for kind in chosen)
        role, named = f"{only or 'rescheduler'}-reader", only and f" --resource-name={only}"
        commands += [
            f"kubectl create clusterrole {role} --verb=list --resource={resources}{named}",
            f"kubectl create clusterrolebinding {role} --clusterrole={role} --user={user}",
        ]
    return (
        "to let this account list all that planning reads, an administrator can run: "
        + " && ".join(commands)
    )
