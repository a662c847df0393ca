"""Each module is told what it uses, and nothing else."""

import pytest

from headrace.policy.configs import module_configs
from headrace.spec.base import fingerprint
from headrace.spec.module import parse_config, secret_keys
from headrace.spec.resources import ErrorHandler, ReplicationGraph
from tests.support.manifests import Object, graph, handler, target

TARGETS = [target("a"), target("b")]
ALL = {"capture", "applier/a", "applier/b"}


def hashes(body: Object, *handlers: Object) -> dict[str, str]:
    configs = module_configs(ReplicationGraph.model_validate(body), [ErrorHandler.model_validate(h) for h in handlers])
    return {name: fingerprint(config) for name, config in configs.items()}


def with_metadata(**metadata: object) -> Object:
    return graph(targets=TARGETS) | {"metadata": {"name": "shop", **metadata}}


@pytest.mark.parametrize(
    ("edited", "handlers", "restarted"),
    [
        (graph(targets=[target("b", pods={"labels": {"x": "y"}}), target("a")]), [], set()),
        (graph(targets=[target("a", suspend=True), target("b")]), [], {"applier/a"}),
        (graph(targets=TARGETS, suspend=True), [], ALL),
        (graph(targets=TARGETS, source={"exclude": ["tmp_*"]}), [], {"capture"}),
        (with_metadata(), [handler(target="b")], {"applier/b"}),
        (with_metadata(), [handler(edge="capture-queue", type="ANY_ERROR")], {"capture"}),
        (with_metadata(), [handler(graph="other"), handler("invalid", action="RETRY")], set()),
        (with_metadata(annotations={"headrace.dev/resume": "1"}), [], ALL),
        (with_metadata(annotations={"headrace.dev/resume.a": "1"}), [], {"applier/a"}),
        (with_metadata(annotations={"other": "1"}, generation=9), [], set()),
        (with_metadata(uid="recreated"), [], ALL),
    ],
)
def test_edit_changes_only_the_modules_it_concerns(edited: Object, handlers: list[Object], restarted: set[str]) -> None:
    before, after = hashes(graph(targets=TARGETS)), hashes(edited, *handlers)
    assert {name for name in before if before[name] != after[name]} == restarted


def test_module_gets_only_its_own_secrets_and_computes_the_same_hash() -> None:
    mappings = [{"table": "t", "columns": [{"name": "c", "formula": "hmac(value)", "hmacKeySecretRef": {"name": "k"}}]}]
    queue = {"tls": {"caSecretRef": {"name": "ca"}}, "topic": {"config": {"b": 1, "a": "2"}}}
    configs = module_configs(ReplicationGraph.model_validate(graph(source={"mappings": mappings}, queue=queue)), [])
    assert [list(secret_keys(config)) for config in configs.values()] == [["ca", "k", "source"], ["ca", "target"]]
    for config in configs.values():
        assert fingerprint(parse_config(config.model_dump_json(exclude_none=True))) == fingerprint(config)
