"""The kinds of object that the operator touches."""

from typing import Any, NamedTuple

from headrace.spec.resources import API_VERSION, GROUP

Body = dict[str, Any]

FINALIZER = f"{GROUP}/cleanup"
MANAGED_LABEL, MANAGED_VALUE = "app.kubernetes.io/managed-by", "headrace"


class ApiKind(NamedTuple):
    api_version: str
    name: str
    plural: str

    def path(self, namespace: str | None, *rest: str) -> str:
        root = "apis" if "/" in self.api_version else "api"
        scope = ("namespaces", namespace) if namespace else ()
        return "/".join(("", root, self.api_version, *scope, self.plural, *rest))

    def body(self, metadata: Body, **fields: Any) -> Body:
        return {"apiVersion": self.api_version, "kind": self.name, "metadata": metadata, **fields}


class Key(NamedTuple):
    """Names a graph, which need not exist."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


GRAPH = ApiKind(API_VERSION, "ReplicationGraph", "replicationgraphs")
HANDLER = ApiKind(API_VERSION, "ErrorHandler", "errorhandlers")
CONFIG_MAP = ApiKind("v1", "ConfigMap", "configmaps")
EVENT = ApiKind("v1", "Event", "events")
POD = ApiKind("v1", "Pod", "pods")
SECRET = ApiKind("v1", "Secret", "secrets")
SERVICE_ACCOUNT = ApiKind("v1", "ServiceAccount", "serviceaccounts")
DEPLOYMENT = ApiKind("apps/v1", "Deployment", "deployments")
JOB = ApiKind("batch/v1", "Job", "jobs")
LEASE = ApiKind("coordination.k8s.io/v1", "Lease", "leases")
ROLE = ApiKind("rbac.authorization.k8s.io/v1", "Role", "roles")
ROLE_BINDING = ApiKind("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings")
WEBHOOKS = ApiKind(
    "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations"
)

OWNED = (SERVICE_ACCOUNT, ROLE, ROLE_BINDING, CONFIG_MAP, DEPLOYMENT)
# Each with its label selector, so that the API server sends nothing that is not ours.
WATCHED = {GRAPH: "", HANDLER: ""} | dict.fromkeys((*OWNED, POD, JOB), f"{MANAGED_LABEL}={MANAGED_VALUE}")
