"""The webhook's own certificates. Replicas share authorities, and each signs a leaf for itself.

A new authority is trusted long before it signs anything, and an old one until it expires, so no
admission fails during a renewal.
"""

import asyncio
import base64
import ipaddress
import logging
import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from rescheduler.errors import UserError
from rescheduler.kube.failures import ApiError
from rescheduler.kube.state_object import StateObject
from rescheduler.webhook.registration import Registration

log = logging.getLogger(__name__)

_CLOCK_SKEW = timedelta(hours=1)
_PEM = serialization.Encoding.PEM


class _Pair(NamedTuple):
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @property
    def expires(self) -> datetime:
        return self.certificate.not_valid_after_utc

    def pem(self) -> bytes:
        form, plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        return self.certificate.public_bytes(_PEM) + self.key.private_bytes(_PEM, form, plain)


def _issue(name: str, expires: datetime, signer: _Pair | None) -> _Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    serial = x509.random_serial_number()
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"rescheduler {serial:x}")])
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(signer.certificate.subject if signer else subject)
        .public_key(key.public_key())
        .serial_number(serial)
        .not_valid_before(datetime.now(UTC) - _CLOCK_SKEW)
        .not_valid_after(expires)
        .add_extension(x509.BasicConstraints(ca=signer is None, path_length=None), critical=True)
    )
    if signer:
        try:
            host: x509.GeneralName = x509.IPAddress(ipaddress.ip_address(name))
        except ValueError:
            host = x509.DNSName(name)
        builder = builder.add_extension(x509.SubjectAlternativeName([host]), critical=False)
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        builder = builder.add_extension(usage, critical=False)
    return _Pair(builder.sign(signer.key if signer else key, hashes.SHA256()), key)


def _parse(stored: str) -> _Pair | None:
    try:
        pem = base64.b64decode(stored)
        key = serialization.load_pem_private_key(pem, None)
        certificate = x509.load_pem_x509_certificate(pem)
    except (ValueError, TypeError):
        return None
    return _Pair(certificate, key) if isinstance(key, ec.EllipticCurvePrivateKey) else None


class Certificates:
    """Keeps the webhook's TLS `context`, the authorities' Secret and the `caBundle` current."""

    def __init__(
        self, secret: StateObject, registration: Registration, lifetime: timedelta
    ) -> None:
        self._secret, self._registration, self._lifetime = secret, registration, lifetime
        self._signer: x509.Certificate | None = None
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)

    async def keep_current(self) -> None:
        """Calls `refresh` at intervals until it is cancelled, logging any failure."""
        while True:
            await asyncio.sleep(min(20.0, self._lifetime.total_seconds() / 20))
            try:
                await self.refresh()
            except UserError as error:
                log.warning("Cannot renew the webhook's certificate: %s", error)

    async def refresh(self) -> None:
        """Publishes the authorities, and issues this replica a new leaf if the signer changed."""
        for retries in (2, 1, 0):
            try:
                authorities = await self._authorities()
                bundle = b"".join(each.certificate.public_bytes(_PEM) for each in authorities)
                await self._registration.publish(bundle)
                break
            except ApiError as error:
                # The other replica got there first.
                if error.status != 409 or not retries:
                    raise
        settled = datetime.now(UTC) + self._lifetime * 0.85
        signer = ([each for each in authorities if each.expires < settled] or authorities[:1])[-1]
        if signer.certificate != self._signer:
            # The ssl module reads keys only from a file.
            with tempfile.NamedTemporaryFile() as file:
                file.write(_issue(self._registration.host, signer.expires, signer).pem())
                file.flush()
                self.context.load_cert_chain(file.name)
            self._signer = signer.certificate

    async def _authorities(self) -> list[_Pair]:
        """Returns the valid authorities, oldest first, adding one if the newest expires soon."""
        now = datetime.now(UTC)
        stored = map(_parse, (await self._secret.read()).values())
        valid = sorted(
            (each for each in stored if each and each.expires > now), key=lambda p: p.expires
        )
        if not valid or valid[-1].expires - now < self._lifetime / 3:
            valid.append(_issue("", now + self._lifetime, None))
            encoded = (base64.b64encode(each.pem()).decode() for each in valid)
            await self._secret.write({f"authority-{i}.pem": pem for i, pem in enumerate(encoded)})
        return valid
