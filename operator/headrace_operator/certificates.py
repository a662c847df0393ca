"""The webhook's certificate. It is self-signed, so there is no CA key to guard.

The API server is told to trust a new certificate before any replica can serve it, and goes on trusting the one before.
"""

import base64
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID

from headrace.logs import log
from headrace_operator.api import Api, ApiError
from headrace_operator.kinds import SECRET, WEBHOOKS, Body
from headrace_operator.options import WebhookIdentity

VALIDITY = timedelta(days=365)
_CLOCK_SKEW = timedelta(hours=1)


def issue(host: str, start: datetime, end: datetime) -> tuple[bytes, bytes]:
    """A certificate and its key, as PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"headrace webhook {start:%Y-%m-%dT%H:%M:%S}")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), start, end)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    return certificate.public_bytes(Encoding.PEM), key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def is_due(pem: bytes, host: str, now: datetime) -> bool:
    """Whether the certificate is unusable, or in the last third of its life."""
    try:
        certificate = x509.load_pem_x509_certificate(pem)
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (ValueError, x509.ExtensionNotFound):
        return True
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    return host not in names.get_values_for_type(x509.DNSName) or now > end - (end - start) / 3


def secret_data(secret: Body | None) -> dict[str, bytes]:
    return {key: base64.b64decode(value) for key, value in ((secret or {}).get("data") or {}).items()}


async def ensure_certificate(api: Api, webhook: WebhookIdentity) -> None:
    """Safe to repeat, and writes nothing while all is well."""
    secret = await api.get(SECRET, webhook.namespace, webhook.name)
    configuration = await api.get(WEBHOOKS, None, webhook.name)
    if secret is None or configuration is None:
        raise ApiError(404, f"the Secret or the webhook configuration {webhook.name} is missing; run helm upgrade")
    data, now = secret_data(secret), datetime.now(UTC)
    hooks = configuration["webhooks"]
    renew = is_due(data.get("tls.crt", b""), webhook.host, now) or not data.keys() >= {"tls.key", "ca.crt"}
    if renew:
        certificate, key = issue(webhook.host, now - _CLOCK_SKEW, now + VALIDITY)
        trusted = base64.b64decode(hooks[0]["clientConfig"].get("caBundle", ""))
        data = {"tls.crt": certificate, "tls.key": key, "ca.crt": certificate + _newest(trusted)}
    encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
    if any(hook["clientConfig"].get("caBundle") != encoded["ca.crt"] for hook in hooks):
        for hook in hooks:
            hook["clientConfig"]["caBundle"] = encoded["ca.crt"]
        await api.replace(WEBHOOKS, configuration)
    if renew:
        await api.replace(SECRET, secret | {"data": encoded})
        log.info("issued the webhook's certificate", expires=f"{now + VALIDITY:%Y-%m-%d}")


def _newest(bundle: bytes) -> bytes:
    """Two, since a renewal that failed half-way has put one in front of the certificate in use."""
    try:
        return b"".join(known.public_bytes(Encoding.PEM) for known in x509.load_pem_x509_certificates(bundle)[:2])
    except ValueError:
        return b""
