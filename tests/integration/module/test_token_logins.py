"""SASL/OAUTHBEARER against a real broker, with tokens from an issuer on loopback. Nothing here talks to AWS."""

import gc
import os
import sys
import time
import uuid
import weakref
from contextlib import ExitStack, closing

import pytest
from aws_msk_iam_sasl_signer import MSKAuthTokenProvider

from headrace.module.kafka.queue import connect_queue
from headrace.module.secrets import Secrets
from headrace.policy.errors.exceptions import HeadraceError
from headrace.spec.connections import Queue
from headrace.spec.handler import Edge
from headrace.stream.sender import Sender
from headrace.stream.topics import Topics
from headrace_lab import Kafka, wait_until
from headrace_lab.iam import REGION
from headrace_lab.tokens import TokenIssuer
from tests.support.logins import allow_as_documented
from tests.support.one_table import await_healed, prepare

pytestmark = pytest.mark.xdist_group("tokens")

SECRETS = {"shop": "made-up-client-secret", "AKIDPOD": "made-up-pod-key", "AKIDSECRET": "made-up-secret-key"}
SHORT_LIFE = 4
# A client renews in the last fifth of the life, which must be time enough on a busy machine.
RENEWABLE_LIFE = 15


@pytest.fixture(scope="module")
def servers():
    with TokenIssuer(SECRETS) as issuer, Kafka(listeners=["oauth-tls", "iam-tls"], acls=True, issuer=issuer) as kafka:
        for user in SECRETS:
            allow_as_documented(kafka, user, "default.")
        yield issuer, kafka


@pytest.fixture
def issuer(servers):
    issuer = servers[0]
    issuer.secrets, issuer.lifetime, issuer.issued = dict(SECRETS), 900, []
    return issuer


@pytest.fixture
def kafka(servers):
    return servers[1]


@pytest.fixture(scope="module", autouse=True)
def made_up_aws_identity():
    """The signer is left no file, role or metadata service from which to take real credentials.

    This is never undone, because a client goes on renewing its token until it is collected, after its test has ended.
    """
    for name in [it for it in os.environ if it.startswith("AWS_")]:
        del os.environ[name]
    files = ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CREDENTIAL_FILE", "BOTO_CONFIG")
    os.environ.update(
        dict.fromkeys(files, os.devnull),
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ACCESS_KEY_ID="AKIDPOD",
        AWS_SECRET_ACCESS_KEY=SECRETS["AKIDPOD"],
    )


def queue_and_secrets(kind, issuer, kafka):
    secrets = {
        "kafka-ca": {"ca.crt": kafka.authority.certificate.read_text()},
        "issuer-ca": {"ca.crt": issuer.authority.certificate.read_text()},
        "client": {"clientSecret": SECRETS["shop"]},
    }
    oauth = {
        "tokenEndpointUri": issuer.token_uri,
        "clientId": "shop",
        "clientSecretRef": {"name": "client"},
        "caSecretRef": {"name": "issuer-ca"},
        "scope": "kafka",
        "extensions": {"logicalCluster": "lkc-1", "identityPoolId": "pool-1"},
    }
    listener, login = ("oauth-tls", oauth) if kind == "oauth" else ("iam-tls", {"region": REGION})
    queue = {"bootstrapServers": kafka.address_of(listener), "tls": {"caSecretRef": {"name": "kafka-ca"}}}
    return queue | {"authentication": {"type": kind, **login}}, secrets


def connect(folder, queue, secrets):
    for name, data in secrets.items():
        (folder / name).mkdir(exist_ok=True)
        for key, value in data.items():
            (folder / name / key).write_text(value)
    return connect_queue(Queue.model_validate(queue), Secrets(folder, Edge.CAPTURE_QUEUE), Edge.CAPTURE_QUEUE)


def assert_nothing_secret_is_shown(graph, issuer, *others):
    shown = graph.log() + str(graph.status()) + graph.cli("status")
    assert not [it for it in (*SECRETS.values(), *issuer.issued, *others) if it in shown]


def test_a_graph_signs_in_by_oidc_and_takes_up_a_rotated_secret(make_pipeline, issuer, kafka):
    graph = prepare(make_pipeline(kafka=kafka))
    graph.spec["queue"], secrets = queue_and_secrets("oauth", issuer, kafka)
    graph.secrets |= secrets
    issuer.lifetime = RENEWABLE_LIFE
    graph.start()
    await_healed(graph)
    assert "kafka" in issuer.scopes

    issuer.secrets["shop"] = "rotated-client-secret"
    graph.until(lambda: f"Cannot get a token for Kafka from {issuer.token_uri}" in str(graph.errors()))
    assert_nothing_secret_is_shown(graph, issuer)
    graph.secrets["client"]["clientSecret"] = issuer.secrets["shop"]
    graph.write_manifest()
    await_healed(graph)
    assert_nothing_secret_is_shown(graph, issuer, issuer.secrets["shop"])


def test_a_graph_signs_in_to_msk_with_the_keys_in_its_secret(make_pipeline, issuer, kafka):
    graph = prepare(make_pipeline(kafka=kafka))
    graph.spec["queue"], secrets = queue_and_secrets("aws-msk-iam", issuer, kafka)
    graph.spec["queue"]["authentication"]["credentialsSecretRef"] = {"name": "aws"}
    graph.secrets |= secrets | {"aws": {"AWS_ACCESS_KEY_ID": "AKIDSECRET", "AWS_SECRET_ACCESS_KEY": "mistyped-key"}}
    graph.start(wait=False)
    assert "Kafka refused the credentials" in graph.await_error("AuthenticationFailed")["message"]
    graph.secrets["aws"]["AWS_SECRET_ACCESS_KEY"] = SECRETS["AKIDSECRET"]
    graph.write_manifest()
    await_healed(graph)
    assert_nothing_secret_is_shown(graph, issuer, "mistyped-key")


def test_every_kind_of_client_renews_either_kind_of_token_without_being_polled(tmp_path, monkeypatch, issuer, kafka):
    def open_clients(kind):
        client, name = connect(tmp_path, *queue_and_secrets(kind, issuer, kafka)), f"default.{uuid.uuid4().hex}"
        topics, consumer = Topics(client), stack.enter_context(client.consumer())
        sender = stack.enter_context(closing(Sender(client, client.check_login)))
        topics.create({name: {}}, None)

        def use_each():
            sender.send(name, b"record")
            sender.flush()
            return topics.exist([name]) and client.watermarks(consumer, name)

        return use_each

    issuer.lifetime = RENEWABLE_LIFE
    monkeypatch.setattr(MSKAuthTokenProvider, "DEFAULT_TOKEN_EXPIRY_SECONDS", RENEWABLE_LIFE)
    with ExitStack() as stack:
        uses = [open_clients(kind) for kind in ("oauth", "aws-msk-iam")]
        assert [use() for use in uses] == [(0, 1)] * 2
        tokens_end = time.time() + RENEWABLE_LIFE
        wait_until(lambda: time.time() > tokens_end, "the first tokens to expire")
        assert [use() for use in uses] == [(0, 2)] * 2


def test_a_token_endpoint_with_an_unknown_ca_is_not_sent_the_secret(tmp_path, issuer, kafka):
    queue, secrets = queue_and_secrets("oauth", issuer, kafka)
    del queue["authentication"]["caSecretRef"]
    queue["authentication"]["scope"] = "untrusted"
    with pytest.raises(HeadraceError, match=r"Cannot get a token .* certificate is trusted"):
        Topics(connect(tmp_path, queue, secrets)).exist(["default.any"])
    assert "untrusted" not in issuer.scopes


def test_missing_aws_credentials_and_a_missing_signer_are_named_with_their_cure(tmp_path, monkeypatch, issuer, kafka):
    queue, secrets = queue_and_secrets("aws-msk-iam", issuer, kafka)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(HeadraceError, match=r"Found no AWS credentials.*credentialsSecretRef"):
        connect(tmp_path, queue, secrets)
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", None)
    with pytest.raises(HeadraceError, match=r"install Headrace as headrace\[msk\]"):
        connect(tmp_path, queue, secrets)


def test_aws_credentials_that_go_away_under_a_client_are_reported(tmp_path, monkeypatch, issuer, kafka):
    monkeypatch.setattr(MSKAuthTokenProvider, "DEFAULT_TOKEN_EXPIRY_SECONDS", SHORT_LIFE)
    topics = Topics(connect(tmp_path, *queue_and_secrets("aws-msk-iam", issuer, kafka)))
    assert not topics.exist(["default.any"])
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(HeadraceError) as failure:
        wait_until(lambda: topics.exist(["default.any"]), "the token to expire", timeout=60)
    assert failure.value.report.reason == "AuthenticationFailed"


def test_a_discarded_client_survives_being_collected_by_its_own_renewal(tmp_path, monkeypatch, issuer, kafka):
    def collect_and_sign(region):
        gc.collect()
        return sign(region)

    sign = MSKAuthTokenProvider.generate_auth_token
    monkeypatch.setattr(MSKAuthTokenProvider, "DEFAULT_TOKEN_EXPIRY_SECONDS", SHORT_LIFE)
    monkeypatch.setattr(MSKAuthTokenProvider, "generate_auth_token", collect_and_sign)
    topics = Topics(connect(tmp_path, *queue_and_secrets("aws-msk-iam", issuer, kafka)))
    # As an error's traceback does.
    topics.cycle, discarded = topics, weakref.ref(topics)
    del topics
    wait_until(lambda: discarded() is None, "the collector")
