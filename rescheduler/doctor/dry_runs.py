"""A client whose writes are all dry runs, and credentials that can impersonate."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rescheduler.cluster.decoding.wire import Json
from rescheduler.kube.client import Api, Param
from rescheduler.kube.credentials import Access, Credentials


class ImpersonatingCredentials(Credentials):
    """Credentials that can act as another user for a while, with no second login."""

    _user = ""

    @contextmanager
    def acting_as(self, user: str) -> Iterator[None]:
        """Impersonates `user` in every request made within the context, unless that is ""."""
        self._user = user
        try:
            yield
        finally:
            self._user = ""

    async def current(self) -> Access:
        """Returns the credentials, with our impersonation in place of any in the kubeconfig."""
        access = await super().current()
        if not self._user:
            return access
        kept = (each for each in access.headers if not each[0].startswith("Impersonate-"))
        return access._replace(headers=(*kept, ("Impersonate-User", self._user)))


class DryRunApi(Api):
    """A client whose writes pass through authorization and admission, and are never stored."""

    def __init__(self, credentials: Credentials) -> None:
        super().__init__(credentials, None, compressed=True)

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        media: str = "json",
        params: Mapping[str, Param] | None = None,
    ) -> Json:
        """Sends a request, as a dry run unless it only reads."""
        if method != "GET":
            params = {**(params or {}), "dryRun": "All"}
        if method == "DELETE":
            # The API server ignores the query of a DELETE that has a body.
            body = {**(body if isinstance(body, dict) else {}), "dryRun": ["All"]}
        return await super().request(method, path, body, media=media, params=params)
