"""Checks a token for MSK as AWS describes it: a URL, signed with Signature Version 4. Nothing is sent to that URL."""

import base64
import hashlib
import hmac
from collections.abc import Mapping
from datetime import datetime
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

REGION = "eu-west-1"


def verify(token: str, secret_keys: Mapping[str, str]) -> tuple[str, float] | None:
    """The access key that signed the token, and when the token expires; None if the signature is wrong."""
    url = urlsplit(base64.urlsafe_b64decode(token + "==").decode())
    query = dict(parse_qsl(url.query))
    signature = query.pop("X-Amz-Signature")
    # It is added after the signing.
    del query["User-Agent"]
    access_key, signed_at = query["X-Amz-Credential"].split("/")[0], query["X-Amz-Date"]
    scope = [signed_at[:8], REGION, "kafka-cluster", "aws4_request"]
    request = [
        "GET",
        "/",
        urlencode(sorted(query.items()), quote_via=quote),
        f"host:{url.netloc}",
        "",
        "host",
        _sha(""),
    ]
    statement = "\n".join(["AWS4-HMAC-SHA256", signed_at, "/".join(scope), _sha("\n".join(request))])
    key = f"AWS4{secret_keys.get(access_key)}".encode()
    for part in (*scope, statement):
        key = hmac.digest(key, part.encode(), "sha256")
    if key.hex() != signature or query["Action"] != "kafka-cluster:Connect":
        return None
    return access_key, datetime.fromisoformat(signed_at).timestamp() + int(query["X-Amz-Expires"])


def _sha(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
