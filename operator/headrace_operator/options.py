"""What the installation tells the operator."""

from dataclasses import dataclass, field

from headrace.spec.pods import Pods


@dataclass(frozen=True)
class Access:
    """The part of a cluster that a process serves."""

    kubeconfig: str | None = None
    context: str | None = None
    namespaces: tuple[str, ...] = ()
    """Empty means all."""

    @property
    def scopes(self) -> tuple[str | None, ...]:
        return self.namespaces or (None,)


@dataclass(frozen=True)
class WorkloadOptions:
    image: str
    pull_policy: str = "IfNotPresent"
    pull_secrets: tuple[str, ...] = ()
    pod_defaults: Pods = field(default_factory=Pods)
    fs_group: int | None = 65532
    cleanup_seconds: int = 90


@dataclass(frozen=True)
class Election:
    """The Lease that operators take turns by."""

    namespace: str
    name: str
    identity: str
    """No two processes that run at once may share it."""


@dataclass(frozen=True)
class WebhookIdentity:
    """The webhook's Service, its certificate's Secret and its configuration all have this name."""

    namespace: str
    name: str

    @property
    def host(self) -> str:
        return f"{self.name}.{self.namespace}.svc"
