"""Asks the API server what we may do, so that a missing right shows before it is needed."""

import asyncio
from collections.abc import Iterable
from typing import NamedTuple

from rescheduler.cluster.kinds import Kind
from rescheduler.errors import UserError
from rescheduler.kube.client import Api

_REVIEW = Kind(
    "SelfSubjectAccessReview", "authorization.k8s.io/v1", "selfsubjectaccessreviews", False
)


class Right(NamedTuple):
    verb: str
    kind: Kind
    subresource: str = ""
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        resource = "/".join(filter(None, (self.kind.plural, self.subresource)))
        where = f" {self.namespace}/{self.name}" if self.name else ""
        return f"`{self.verb}` on `{resource}`{where}"


async def _allowed(api: Api, right: Right) -> bool:
    attributes = right._asdict() | {"group": right.kind.group, "resource": right.kind.plural}
    del attributes["kind"]
    review = await api.create(_REVIEW.path(), {"spec": {"resourceAttributes": attributes}})
    return bool(review["status"]["allowed"])


async def require(api: Api, rights: Iterable[Right]) -> None:
    wanted = list(rights)
    answers = await asyncio.gather(*(_allowed(api, right) for right in wanted))
    if missing := [str(right) for right, ok in zip(wanted, answers, strict=True) if not ok]:
        raise UserError(
            f"Our account lacks {', '.join(missing)}. "
            "The roles in k8s/ hold all that the rescheduler needs."
        )
