"""The system's root certificates.

The wheels of psycopg and confluent-kafka each bring an OpenSSL of their own, and psycopg's looks for roots in a folder
that no system has. Python's knows where they are and heeds SSL_CERT_FILE, so every client is given its answer.
"""

import ssl


def system_roots() -> str | None:
    """The file that holds them, if there is one."""
    return ssl.get_default_verify_paths().cafile
