"""Which fields go with each way of signing in to Kafka, and which Secrets the modules then mount."""

import pytest

from headrace.policy.admission.review import review
from headrace.policy.configs import module_configs
from headrace.spec.module import secret_keys
from headrace.spec.resources import ReplicationGraph
from tests.support.manifests import graph
from tests.support.queue_logins import MSK, OAUTH, REFUSED, SCRAM, with_login


@pytest.mark.parametrize(
    ("login", "secrets"),
    [
        (SCRAM, {"user"}),
        (OAUTH | {"caSecretRef": {"name": "issuer-ca"}}, {"client", "issuer-ca"}),
        (MSK, set()),
        (MSK | {"credentialsSecretRef": {"name": "aws"}}, {"aws"}),
    ],
)
def test_each_module_mounts_the_secrets_of_the_login(login, secrets):
    verdict = review(with_login(login), None, [])
    assert not verdict.problems and not verdict.warnings
    for config in module_configs(ReplicationGraph.model_validate(with_login(login)), []).values():
        assert set(secret_keys(config)) - {"source", "target"} == secrets


@pytest.mark.parametrize(
    ("manifest", "path", "cure"),
    [
        *REFUSED,
        (with_login(OAUTH | {"extensions": {"auth": "x"}}), "spec.queue.authentication.extensions[auth]", "rename it"),
        (with_login(OAUTH | {"extensions": {"pool": "a,b"}}), "spec.queue.authentication.extensions[pool]", "comma"),
    ],
)
def test_a_login_that_cannot_work_is_refused_with_its_cure(manifest, path, cure):
    assert [it for it in review(manifest, None, []).problems if it.startswith(path) and cure in it]


def test_a_secret_or_a_token_that_would_travel_in_the_clear_is_warned_of():
    manifest = graph(queue={"authentication": OAUTH | {"tokenEndpointUri": "http://issuer/token"}})
    token, secret = review(manifest, None, []).warnings
    assert "add spec.queue.tls" in token and "use https" in secret
