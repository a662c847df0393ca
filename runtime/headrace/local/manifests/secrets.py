"""Secrets from manifests, laid out as a pod would see them: <name>/<key>."""

import base64
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from headrace.files import replace
from headrace.local.files import make_private

Secret = dict[str, bytes]
_KEY = re.compile(r"(?!\.$|\.\.)[-._a-zA-Z0-9]{1,253}")


def decode_secret(body: Mapping[str, Any]) -> Secret:
    """Raises ValueError with the field's path, and never with its value."""
    secret = {key: _from_base64(key, text) for key, text in _section(body, "data").items()}
    return secret | {key: text.encode(errors="surrogatepass") for key, text in _section(body, "stringData").items()}


def write_secrets(folder: Path, secrets: Mapping[str, Secret]) -> None:
    """Replaces files one by one, since a running module reads them again at each connect."""
    make_private(folder)
    for name, secret in secrets.items():
        make_private(folder / name)
        for key, value in secret.items():
            replace(folder / name / key, value)
        for stale in [path for path in (folder / name).iterdir() if path.name not in secret]:
            stale.unlink()
    for stale in [path for path in folder.iterdir() if path.name not in secrets]:
        shutil.rmtree(stale)


def _section(body: Mapping[str, Any], field: str) -> dict[str, str]:
    section = body.get(field) or {}
    if not isinstance(section, dict):
        raise ValueError(f"{field}: must be a map of keys to values")
    for key, value in section.items():
        if not _KEY.fullmatch(key):
            raise ValueError(f"{field}: the key {key!r} may hold only letters, digits, '-', '_' and '.'")
        if not isinstance(value, str | None):
            raise ValueError(f"{field}.{key}: must be text; put the value in quotes")
    return {key: value or "" for key, value in section.items()}


def _from_base64(key: str, text: str) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError as error:
        raise ValueError(f"data.{key}: is not base64; encode it, or move it to stringData") from error
