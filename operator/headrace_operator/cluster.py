"""The operator's one way to the API server. Its own requests and kopf's watches all go through these sessions."""

import os
import ssl

import aiohttp
from kubernetes.aio import config
from kubernetes.aio.client import Configuration

from headrace_operator.options import Access


class OperatorError(Exception):
    """The operator cannot start or go on; the message has the cure."""


class Cluster:
    def __init__(self, configuration: Configuration) -> None:
        self.server = configuration.host
        self._configuration = configuration

    @classmethod
    async def find(cls, access: Access) -> "Cluster":
        configuration, kubeconfig = Configuration(), access.kubeconfig or os.environ.get("KUBECONFIG")
        try:
            if os.environ.get("KUBERNETES_SERVICE_HOST") and not (kubeconfig or access.context):
                config.load_incluster_config(configuration)
            else:
                await config.load_kube_config(kubeconfig, access.context, configuration, persist_config=False)
        except config.ConfigException as error:
            raise OperatorError(f"no cluster to serve ({error}); set KUBECONFIG, or run in a pod") from error
        return cls(configuration)

    def open_session(self) -> aiohttp.ClientSession:
        settings = self._configuration
        tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
        # Older clusters' CAs lack the key identifiers that this asks for. The chain and the name are still verified.
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if settings.cert_file:
            tls.load_cert_chain(settings.cert_file, settings.key_file)
        if not settings.verify_ssl:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        connector, headers = aiohttp.TCPConnector(limit=0, ssl=tls), {"User-Agent": "headrace"}
        return aiohttp.ClientSession(
            connector=connector, headers=headers, proxy=settings.proxy, middlewares=[self._sign]
        )

    async def _sign(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        """The token is asked for each time, since the configuration renews one that expires."""
        if token := (await self._configuration.auth_settings()).get("BearerToken"):
            request.headers["Authorization"] = str(token["value"])
        if name := self._configuration.tls_server_name:
            request.server_hostname = name
        return await send(request)
