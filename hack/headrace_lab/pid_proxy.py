"""A proxy that gives each client a PostgreSQL session of its own but reports a made-up backend pid, as Neon's does."""

import re
import secrets

from headrace_lab.proxy import Proxy

# BackendKeyData up to its pid, where the key and the first ReadyForQuery follow.
_PID = re.compile(rb"(?<=K\x00\x00\x00\x0c).{4}(?=.{4}Z\x00\x00\x00\x05I)", re.DOTALL)


class PidHidingProxy(Proxy):
    """For connections without TLS."""

    def edit_reply(self, chunk: bytes) -> bytes:
        return _PID.sub(lambda _: (2**30 + secrets.randbelow(2**30)).to_bytes(4), chunk)
