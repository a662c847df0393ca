"""A module is given the keys that it reads, and no others."""

from typing import get_args

from pydantic import BaseModel

from headrace.policy.configs import module_configs
from headrace.spec.connections import SecretRef
from headrace.spec.graph import GraphSpec
from headrace.spec.module import FIXED_SECRET_KEYS, secret_keys
from headrace.spec.resources import ReplicationGraph
from tests.support.manifests import graph


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from models_in(argument)


def references_without_a_key(model, parent=""):
    for field in model.model_fields.values():
        for inner in models_in(field.annotation):
            if issubclass(inner, SecretRef) and "key" not in inner.model_fields:
                yield f"{parent}.{field.alias}"
            yield from references_without_a_key(inner, field.alias)


def test_every_reference_without_a_key_has_fixed_ones():
    assert set(references_without_a_key(GraphSpec)) <= set(FIXED_SECRET_KEYS)


def test_keys_are_gathered_by_secret_and_by_module():
    tls = {"caSecretRef": {"name": "db"}, "clientCertSecretRef": {"name": "client"}}
    connection = {"host": "db", "database": "shop", "credentialsSecretRef": {"name": "db"}, "tls": tls}
    body = graph(source={"connection": connection}, queue={"tls": {"caSecretRef": {"name": "kafka", "key": "root"}}})
    configs = module_configs(ReplicationGraph.model_validate(body), [])
    assert secret_keys(configs["capture"]) == {
        "client": ["tls.crt", "tls.key", "user.crt", "user.key"],
        "db": ["ca.crt", "password", "username"],
        "kafka": ["root"],
    }
    assert secret_keys(configs["applier/copy"]) == {"kafka": ["root"], "target": ["uri"]}
