"""Secrets, mounted as <folder>/<name>/<key> and read afresh at each use, so that a rotation needs no restart."""

from pathlib import Path

from headrace.policy.errors.exceptions import NotReady
from headrace.spec.connections import SecretRef
from headrace.spec.handler import Edge


class Secrets:
    def __init__(self, folder: Path, edge: Edge) -> None:
        self._folder = folder
        self._edge = edge

    def path(self, name: str, *keys: str) -> Path:
        """The file of the first of `keys` that the Secret has."""
        for key in keys:
            if (path := self._folder / name / key).is_file():
                return path
        message = f"Secret {name} is missing, or has no key {' or '.join(keys)}; create it in the graph's namespace."
        raise NotReady(self._edge, "SecretMissing", message)

    def read(self, name: str, key: str) -> bytes:
        return self.path(name, key).read_bytes()

    def hmac_key(self, name: str, key: str) -> bytes:
        if not (value := self.read(name, key)):
            raise NotReady(self._edge, "SecretInvalid", f"Key {key} of Secret {name} is empty; give it an HMAC key.")
        return value

    def text(self, name: str, key: str) -> str:
        try:
            return self.read(name, key).decode("utf-8-sig").rstrip("\r\n")
        except UnicodeDecodeError:
            raise NotReady(self._edge, "SecretInvalid", f"Key {key} of Secret {name} must be UTF-8 text.") from None

    def client_certificate(self, ref: SecretRef) -> tuple[Path, Path]:
        return self.path(ref.name, "tls.crt", "user.crt"), self.path(ref.name, "tls.key", "user.key")
