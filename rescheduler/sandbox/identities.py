"""The credentials of a throwaway API server: its token file, signing key and kubeconfigs."""

import json
import secrets
from collections.abc import Mapping
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from rescheduler.errors import UserError
from rescheduler.kube.client import connect


class Identities:
    """Writes the credentials for an API server that runs in `folder` with `FLAGS`.

    `users` maps each user other than the administrator to a group.
    """

    FLAGS = (
        "--cert-dir=certs",
        "--token-auth-file=tokens.csv",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=accounts.key",
        "--service-account-signing-key-file=accounts.key",
    )

    def __init__(self, folder: Path, server: str, users: Mapping[str, str] | None = None) -> None:
        self._folder, self._server = folder, server
        self.authority = folder / "certs" / "apiserver.crt"
        groups = {"admin": "system:masters", **(users or {})}
        tokens = {user: secrets.token_hex(16) for user in groups}
        (folder / "tokens.csv").write_text(
            "".join(f"{tokens[user]},{user},{user},{group}\n" for user, group in groups.items())
        )
        (folder / "accounts.key").write_bytes(
            ec.generate_private_key(ec.SECP256R1()).private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.TraditionalOpenSSL,
                serialization.NoEncryption(),
            )
        )
        self.kubeconfigs = {user: self.write_kubeconfig(user, tokens[user]) for user in groups}
        self.admin = self.kubeconfigs["admin"]

    def write_kubeconfig(self, user: str, token: str) -> Path:
        """Writes a kubeconfig that logs in with `token`, and returns its path."""
        cluster = {"server": self._server, "certificate-authority": str(self.authority)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": user}}],
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
        }
        path = self._folder / f"{user.replace(':', '-')}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    async def accepted(self) -> bool:
        """Returns whether the server is ready and accepts the administrator."""
        try:
            # Each time anew, since the server writes the certificate as it starts.
            async with connect(self.admin) as api:
                return await api.urgent(timeout=5).get_raw("/readyz") == b"ok"
        except UserError:
            return False
