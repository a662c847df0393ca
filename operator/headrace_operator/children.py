"""Makes a graph's objects what the builders say: creates the missing, restores the edited, removes the rest."""

from collections.abc import Iterable
from http import HTTPStatus

from headrace.logs import log
from headrace.policy.admission.duplicates import Refusal
from headrace.spec.resources import GRAPH_LABEL
from headrace_operator import naming
from headrace_operator.api import Api, ApiError
from headrace_operator.cache import Cache
from headrace_operator.kinds import DEPLOYMENT, OWNED, ApiKind, Body, Key
from headrace_operator.summaries import ChildSummary, child, signature
from headrace_operator.workloads import APPLIED

_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"


class Children:
    def __init__(self, api: Api, cache: Cache) -> None:
        self._api = api
        self._cache = cache
        self._states: dict[Key, dict[str, ChildSummary]] = {}

    def forget(self, key: Key) -> None:
        self._states.pop(key, None)

    async def converge(self, key: Key, uid: str, wanted: Iterable[tuple[ApiKind, Body]]) -> Refusal | None:
        """Safe to repeat. Nothing is removed unless all that is wanted is in place."""
        unwanted = {(kind, name): found for kind in OWNED for name, found in self._cache.children(key, kind).items()}
        states = self._states.setdefault(key, {})
        for kind, body in wanted:
            name = body["metadata"]["name"]
            known = unwanted.pop((kind, name), None)
            if known and known.data:
                states[name] = known
            elif not known and name in states and states[name].owner_uid == uid:
                # Deleting a module's state must neither end its abort nor make capture forget its source.
                body = body | {"data": states[name].data}
            if known and _as_built(known, uid, kind, body):
                continue
            try:
                if refusal := await self._ensure(key, uid, kind, body, exists=known is not None):
                    return refusal
            except ApiError as error:
                if not error.refused:
                    raise
                if error.namespace_terminating:
                    return Refusal("NamespaceTerminating", "The namespace is being deleted, and the graph with it")
                cure = "mend spec.pods, or the namespace's quota or policy"
                return Refusal("WorkloadRefused", f"{kind.name} {name} was refused: {error}; {cure}")
        for (kind, name), found in reversed(unwanted.items()):
            if found.owner_uid == uid:
                states.pop(name, None)
                await self.remove(key, kind, name, found)
        return None

    async def stop_modules(self, key: Key) -> None:
        for name, deployment in self._cache.children(key, DEPLOYMENT).items():
            await self.remove(key, DEPLOYMENT, name, deployment)

    async def remove(self, key: Key, kind: ApiKind, name: str, found: ChildSummary) -> None:
        if not found.terminating:
            await self._api.delete(kind, key.namespace, name, found.uid)

    async def _ensure(self, key: Key, uid: str, kind: ApiKind, body: Body, exists: bool) -> Refusal | None:
        name = body["metadata"]["name"]
        if not exists:
            try:
                self._cache.put(kind, await self._api.create(kind, body), ours=True)
                return None
            except ApiError as error:
                if error.status != HTTPStatus.CONFLICT:
                    raise
        live = await self._api.get(kind, key.namespace, name)
        if live is None:
            self._cache.put(kind, await self._api.create(kind, body), ours=True)
            return None
        found = child(kind, live)
        if found.owner_uid != uid and live["metadata"].get("labels", {}).get(GRAPH_LABEL) != key.name:
            cure = "remove it, or give the graph another name"
            return Refusal("NameTaken", f"{kind.name} {name} exists and does not belong to this graph; {cure}")
        if found.owner_uid not in (None, uid) or _fixed_parts(live) != _fixed_parts(body):
            # Left by an earlier graph of this name, whose state must not be inherited, or beyond an update.
            await self.remove(key, kind, name, found)
            written = await self._api.create(kind, body)
        else:
            written = await self._api.replace(kind, _restored(kind, live, body))
            log.info("updated", graph=str(key), kind=kind.name, name=name)
        self._cache.put(kind, written, ours=True)
        return None


def _as_built(known: ChildSummary, uid: str, kind: ApiKind, body: Body) -> bool:
    module = naming.module_of(body["metadata"]["labels"])
    return (known.owner_uid, known.module, known.signature) == (uid, module, signature(kind, body))


def _fixed_parts(body: Body) -> tuple[object, object]:
    return body.get("roleRef"), body.get("spec", {}).get("selector")


def _restored(kind: ApiKind, live: Body, body: Body) -> Body:
    """Keeps what others may add: labels, annotations, a ServiceAccount's pull secrets, and the module's state."""
    metadata = live["metadata"] | {
        "labels": live["metadata"].get("labels", {}) | body["metadata"]["labels"],
        "ownerReferences": body["metadata"]["ownerReferences"],
    }
    if kind is DEPLOYMENT:
        # The annotation changes with this write, so the generation is sure to rise by one.
        applied = f"{signature(kind, body)}/{metadata['generation'] + 1}"
        metadata["annotations"] = metadata.get("annotations", {}) | {APPLIED: applied}
        template = body["spec"]["template"]["metadata"]
        if restarted := live["spec"]["template"]["metadata"].get("annotations", {}).get(_RESTARTED_AT):
            template["annotations"] = template["annotations"] | {_RESTARTED_AT: restarted}
    return live | body | {"metadata": metadata} | ({"data": live["data"]} if "data" in live else {})
