"""The webhook's listener.

kopf's own answers "allowed" on any unknown path, closes its port to load a new certificate, and refuses reviews above
1 MiB. This one does none of that. It reads the certificate from the API, since a mounted Secret lags by minutes.
"""

import asyncio
import ssl
import tempfile
from collections.abc import AsyncIterator

import kopf
from aiohttp import web
from cryptography import x509

from headrace.logs import log
from headrace_operator.api import Api, ApiError
from headrace_operator.certificates import secret_data
from headrace_operator.kinds import GRAPH, HANDLER, SECRET
from headrace_operator.metrics import CERTIFICATE_EXPIRY
from headrace_operator.options import WebhookIdentity

_MAX_REVIEW_BYTES = 8 * 2**20


class WebhookServer:
    def __init__(self, api: Api, identity: WebhookIdentity, address: str, port: int) -> None:
        self._api = api
        self._identity = identity
        self._address = address
        self._port = port
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._pem = b""
        self._listening = False

    @property
    def ready(self) -> bool:
        return self._listening and bool(self._pem)

    async def load_certificate(self) -> None:
        """Connections that are open keep the certificate that they began with."""
        data = secret_data(await self._api.get(SECRET, self._identity.namespace, self._identity.name))
        pem = data.get("tls.crt", b"") + b"\n" + data.get("tls.key", b"")
        if pem == self._pem:
            return
        with tempfile.NamedTemporaryFile() as file:
            file.write(pem)
            file.flush()
            try:
                # Tried on a spare context first, because a failure leaves a context half-changed.
                for context in (ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self._context):
                    context.load_cert_chain(file.name)
            except ssl.SSLError as error:
                raise ApiError(404, f"Secret {self._identity.name} holds no usable certificate yet") from error
        self._pem = pem
        expiry = x509.load_pem_x509_certificate(data["tls.crt"]).not_valid_after_utc
        CERTIFICATE_EXPIRY.labels(self._identity.host).set(expiry.timestamp())
        log.info("serving a new certificate", expires=f"{expiry:%Y-%m-%d}")

    async def __call__(self, fn: kopf.WebhookFn) -> AsyncIterator[kopf.WebhookClientConfig]:
        async def serve(request: web.Request) -> web.Response:
            try:
                review = await request.json()
                plural = review["request"]["resource"]["resource"]
            except (ValueError, LookupError, TypeError):
                raise web.HTTPBadRequest(text="not an AdmissionReview") from None
            if plural not in (GRAPH.plural, HANDLER.plural):
                raise web.HTTPNotFound(text="not one of Headrace's resources")
            return web.json_response(await fn(review, webhook=plural))

        app = web.Application(client_max_size=_MAX_REVIEW_BYTES)
        app.add_routes([web.post("/validate", serve)])
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        try:
            await web.TCPSite(runner, self._address or None, self._port, ssl_context=self._context).start()
            self._listening = True
            yield kopf.WebhookClientConfig(url=f"https://{self._identity.host}/validate")
            await asyncio.Event().wait()
        finally:
            self._listening = False
            await runner.cleanup()
