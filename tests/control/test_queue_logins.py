"""The API server judges a Kafka login as `headrace validate` does."""

from tests.support.namespace import Namespace
from tests.support.queue_logins import MSK, OAUTH, REFUSED, SCRAM, with_login


def test_the_schema_takes_each_kind_of_login_and_refuses_a_mixed_one(product):
    kube = Namespace.create()
    for login in (SCRAM, OAUTH | {"extensions": {"logicalCluster": "lkc-1"}}, MSK):
        answer = kube.try_apply(with_login(login), dry_run=True)
        assert answer.returncode == 0, answer.stderr
    for manifest, path, cure in REFUSED:
        answer = kube.try_apply(manifest, dry_run=True).stderr
        assert path in answer and cure in answer and "admission webhook" not in answer
