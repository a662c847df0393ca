"""The pods that the operator builds run, under the restricted Pod Security level, and are kept as built."""

from headrace_lab import wait_until
from tests.e2e.databases import Database
from tests.support.manifests import Object, secret, unhealthy
from tests.support.namespace import Namespace

IDS = "SELECT id FROM orders ORDER BY id"


def test_replication_outlives_deleted_and_edited_workloads_and_a_suspend(
    kube: Namespace, running: Object, source: Database, target: Database
) -> None:
    assert target.run(IDS) == [(1,)]
    assert kube("get", "rg", "--no-headers").split()[:4] == ["shop", "True", "True", "Healthy"]
    (applier,) = kube.pods("applier/copy")
    kube("delete", "deployment", "shop-capture")
    kube("set", "image", "deployment/shop-applier-copy", "module=localhost/absent:0")
    source.run("INSERT INTO orders VALUES (2)")
    target.wait_rows(IDS, [(1,), (2,)])
    wait_until(
        lambda: (
            [pod["spec"]["containers"][0]["image"] for pod in kube.pods("applier/copy")]
            == [applier["spec"]["containers"][0]["image"]]
        ),
        "the applier's own image",
    )
    kube.wait_state("Healthy")

    kube("patch", "rg", "shop", "--type=json", '--patch=[{"op":"add","path":"/spec/targets/0/suspend","value":true}]')
    assert unhealthy(kube.wait_state("Suspended"))["applier/copy"] == "Suspended"
    source.run("INSERT INTO orders VALUES (3)")
    assert target.run(IDS) == [(1,), (2,)]
    kube("patch", "rg", "shop", "--type=json", '--patch=[{"op":"remove","path":"/spec/targets/0/suspend"}]')
    kube.wait_state("Healthy")
    target.wait_rows(IDS, [(1,), (2,), (3,)])


def test_missing_secret_shows_in_kubectl_get(kube: Namespace, shop: Object, source: Database) -> None:
    shop["spec"]["source"]["connection"]["uriSecretRef"]["name"] = "absent"
    kube.apply(shop)
    assert unhealthy(kube.wait_for(lambda status: "absent" in status["message"]))["source-capture"] == "Red"
    assert "absent" in kube("get", "rg")
    kube("delete", "rg", "shop", "--timeout=60s")
    assert (source.slots(), source.publications()) == ([], [])


def mounted(kube: Namespace, pod: Object) -> list[str]:
    return kube("exec", pod["metadata"]["name"], "--", "sh", "-c", "cd /etc/headrace/secrets && ls -d */*").split()


def test_only_the_keys_in_use_are_mounted_and_a_missing_one_is_named(
    kube: Namespace, shop: Object, source: Database
) -> None:
    kube.apply(secret("source", uri=source.uri, superuser="unused"), secret("ca", **{"ca.key": "private"}))
    shop["spec"]["source"]["connection"]["tls"] = {"mode": "disable", "caSecretRef": {"name": "ca"}}
    kube.apply(shop)
    assert "Secret ca is missing, or has no key ca.crt" in kube.wait_reason("SecretMissing")["message"]
    (pod,) = kube.pods("capture")
    assert mounted(kube, pod) == ["source/uri"]

    kube.apply(secret("ca", **{"ca.key": "private", "ca.crt": "public"}))
    # Any edit of a pod makes the kubelet refresh its mounts, which otherwise takes a minute.
    kube("annotate", "pod", pod["metadata"]["name"], "refresh=now")
    wait_until(lambda: mounted(kube, pod) == ["ca/ca.crt", "source/uri"], "the added key", interval=0.5)
