"""The connection to the Kubernetes API, and its failures in words that say what to do."""

import json
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml
from kubernetes import client, config
from kubernetes.client.exceptions import ApiException
from urllib3.exceptions import HTTPError
from urllib3.util import create_urllib3_context

from headrace.cli.flags import Flags
from headrace.local.errors import CommandError, InputError

TIMEOUT = 20.0
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


def connect(flags: Flags) -> tuple[client.ApiClient, str]:
    """A client and the namespace, chosen as kubectl does: by the kubeconfig, or else as the pod that this runs in."""
    settings = client.Configuration(retries=0)
    try:
        config.load_kube_config(flags.kubeconfig, flags.context, settings)
        contexts, current = config.list_kube_config_contexts(flags.kubeconfig)
        chosen = next((context for context in contexts if context["name"] == flags.context), current)
        namespace = chosen["context"].get("namespace")
    except (config.ConfigException, OSError, yaml.YAMLError, ValueError, TypeError, AttributeError) as error:
        namespace = None if flags.kubeconfig or flags.context else _from_own_pod(settings)
        if namespace is None:
            cause = "it is not valid YAML" if isinstance(error, yaml.YAMLError) else str(error).rstrip(".")
            raise InputError(
                f"cannot use the kubeconfig: {cause}. Give --kubeconfig or --context, or -f FILE for a local run"
            ) from error
    return _client(settings), flags.namespace or namespace or "default"


def _client(settings: client.Configuration) -> client.ApiClient:
    api = client.ApiClient(settings)
    if settings.verify_ssl:
        # Older clusters' CAs lack the key identifiers that this asks for. The chain and the name are still verified.
        tls = create_urllib3_context()
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not settings.ssl_ca_cert:
            tls.load_default_certs()
        api.rest_client.pool_manager.connection_pool_kw["ssl_context"] = tls
    return api


def _from_own_pod(settings: client.Configuration) -> str | None:
    with suppress(config.ConfigException, OSError):
        config.load_incluster_config(settings)
        return _OWN_NAMESPACE.read_text().strip()
    return None


@contextmanager
def translated(action: str) -> Iterator[None]:
    try:
        yield
    except ApiException as error:
        # The client gives a failed WebSocket handshake the status 0, and the real one only as text.
        handshake = re.search(r"Handshake status (\d+)", str(error.reason))
        status = int(handshake[1]) if handshake else error.status
        if status == 401:
            raise CommandError(f"cannot {action}: the cluster refused your credentials; log in again") from error
        if status == 403:
            raise CommandError(f"forbidden: Kubernetes RBAC does not let you {action}; ask for that right") from error
        if status == 404:
            raise InputError(f"cannot {action}: not found; see `kubectl get replicationgraphs -A`") from error
        raise CommandError(f"cannot {action}: {_detail(error)}") from error
    except (HTTPError, OSError) as error:
        cause = getattr(error, "reason", error)
        raise CommandError(f"cannot {action}: the cluster does not answer ({cause}); check --context") from error


def _detail(error: ApiException) -> str:
    try:
        return str(json.loads(error.body or "")["message"])
    except (ValueError, KeyError, TypeError):
        return str(error.reason)
