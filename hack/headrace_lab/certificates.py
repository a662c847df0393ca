"""A throwaway certificate authority, for TLS servers and their clients."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from headrace_lab.places import scratch


@dataclass(frozen=True)
class KeyPair:
    """Two PEM files."""

    certificate: Path
    key: Path


class Authority:
    def __init__(self, directory: Path | None = None, *, key_identifiers: bool = True) -> None:
        self._key_identifiers = key_identifiers
        self.directory = directory or scratch("authority")
        self.directory.mkdir(exist_ok=True)
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "headrace-lab authority")])
        signs_only = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        draft = (
            self._draft(name, name, key, key)
            .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
            .add_extension(signs_only, critical=True)
        )
        self._own = self._save(draft.sign(key, hashes.SHA256()), key)

    @property
    def certificate(self) -> Path:
        return self._own.certificate

    def issue(self, common_name: str, *, hosts: Sequence[str] = (), organization: str | None = None) -> KeyPair:
        """Issue a new certificate, good for a client and for a server at `hosts`."""
        signer = serialization.load_pem_private_key(self._own.key.read_bytes(), password=None)
        assert isinstance(signer, ec.EllipticCurvePrivateKey)
        issuer = x509.load_pem_x509_certificate(self.certificate.read_bytes()).subject
        parts = {NameOID.ORGANIZATION_NAME: organization, NameOID.COMMON_NAME: common_name}
        subject = x509.Name([x509.NameAttribute(oid, value) for oid, value in parts.items() if value])
        key = ec.generate_private_key(ec.SECP256R1())
        usages = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH])
        draft = self._draft(subject, issuer, key, signer).add_extension(usages, critical=False)
        if hosts:
            draft = draft.add_extension(x509.SubjectAlternativeName(map(_host_name, hosts)), critical=False)
        return self._save(draft.sign(signer, hashes.SHA256()), key)

    def _draft(
        self, subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, signer: ec.EllipticCurvePrivateKey
    ) -> x509.CertificateBuilder:
        now = datetime.now(UTC)
        draft = (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(issuer)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(hours=1))
            .not_valid_after(now + timedelta(days=30))
        )
        if not self._key_identifiers:
            return draft
        own = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        signers = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
        return draft.add_extension(own, critical=False).add_extension(signers, critical=False)

    def _save(self, certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> KeyPair:
        stem = self.directory / f"{certificate.serial_number:x}"[:12]
        pair = KeyPair(stem.with_suffix(".crt"), stem.with_suffix(".key"))
        pem = serialization.Encoding.PEM
        pair.certificate.write_bytes(certificate.public_bytes(pem))
        pair.key.touch(mode=0o600)
        pair.key.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        return pair


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
