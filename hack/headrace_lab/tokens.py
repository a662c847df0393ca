"""An issuer of tokens for Kafka: an OIDC token endpoint over HTTPS, and a judge of IAM tokens for the broker to ask."""

import base64
import json
import ssl
import threading
import time
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from headrace_lab import iam
from headrace_lab.certificates import Authority
from headrace_lab.ports import reserve_port
from headrace_lab.server import Server

AUDIENCE = "kafka"


class TokenIssuer(Server):
    """`secrets` holds the secret of each OIDC client and of each AWS access key. It and `lifetime` may be changed."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        super().__init__("issuer")
        self.secrets = dict(secrets)
        self.lifetime = 900
        self.issued: list[str] = []
        self.scopes: set[str | None] = set()
        self.authority = Authority(self.directory)
        self.token_uri = f"https://{self.address}/token"
        self.keys_uri = (self.directory / "keys.json").as_uri()
        self._iam_port = reserve_port(self.directory)
        self._key = rsa.generate_private_key(65537, 2048)
        self._servers: list[ThreadingHTTPServer] = []
        modulus = _encode(self._key.public_key().public_numbers().n.to_bytes(256))
        public = {"kty": "RSA", "kid": "lab", "alg": "RS256", "use": "sig", "n": modulus, "e": "AQAB"}
        (self.directory / "keys.json").write_text(json.dumps({"keys": [public]}))

    @property
    def jvm_options(self) -> list[str]:
        return [
            f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={self.keys_uri}",
            f"-Dlab.iam.uri=http://{self.host}:{self._iam_port}/",
        ]

    def start(self) -> None:
        if self._servers:
            return
        pair, tls = self.authority.issue("issuer", hosts=[self.host]), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(pair.certificate, pair.key)
        handler = type("Handler", (_Handler,), {"issuer": self})
        self._servers = [ThreadingHTTPServer((self.host, port), handler) for port in (self.port, self._iam_port)]
        self._servers[0].socket = tls.wrap_socket(self._servers[0].socket, server_side=True)
        for server in self._servers:
            threading.Thread(target=server.serve_forever, daemon=True).start()

    def stop(self) -> None:
        while self._servers:
            server = self._servers.pop()
            server.shutdown()
            server.server_close()

    def kill(self) -> None:
        self.stop()

    def issue(self, client: str) -> str:
        now = int(time.time())
        claims = {"sub": client, "aud": AUDIENCE, "iat": now, "exp": now + self.lifetime}
        body = ".".join(_encode(json.dumps(it).encode()) for it in ({"alg": "RS256", "kid": "lab"}, claims))
        token = f"{body}.{_encode(self._key.sign(body.encode(), padding.PKCS1v15(), hashes.SHA256()))}"
        self.issued.append(token)
        return token


class _Handler(BaseHTTPRequestHandler):
    issuer: TokenIssuer

    def do_POST(self) -> None:
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        client, _, secret = base64.b64decode(self.headers["Authorization"].split()[1]).decode().partition(":")
        self.issuer.scopes.add(form.get("scope"))
        if form["grant_type"] == "client_credentials" and self.issuer.secrets.get(client) == secret:
            self._answer(200, json.dumps({"access_token": self.issuer.issue(client), "token_type": "Bearer"}))
        else:
            # It quotes the secret, so that a test notices if the answer reaches a log.
            self._answer(401, json.dumps({"error": "invalid_client", "error_description": f"{secret} is wrong"}))

    def do_GET(self) -> None:
        if found := iam.verify(self.path[1:], self.issuer.secrets):
            self.issuer.issued.append(self.path[1:])
            self._answer(200, f"{found[0]} {int(found[1] * 1000)}")
        else:
            self._answer(403, "{}")

    def log_message(self, format: str, *arguments: object) -> None:
        """Keeps requests out of the tests' output."""

    def _answer(self, status: int, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
