"""The chart, as Helm renders it and as the API server and promtool judge it."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

from headrace_lab import LabError, tool
from headrace_lab.cluster.product import NAMESPACE
from headrace_lab.kubectl import Kubectl
from headrace_lab.nodeless import CHART
from headrace_lab.programs import run
from tests.support.manifests import Object
from tests.support.namespace import Namespace

MONITORING = [f"monitoring.{part}.enabled=true" for part in ("podMonitor", "alerts", "dashboard")]
EVERYTHING = [*MONITORING, "networkPolicy.enabled=true", "watchNamespaces={a,b}", "image.pullSecrets={pull}"]


def rendered(*values: str, namespace: str = NAMESPACE, release: str = "headrace") -> list[Object]:
    text = Kubectl(namespace).helm("template", release, CHART, *(f"--set={value}" for value in values))
    return list(filter(None, yaml.safe_load_all(text)))


def of_kind(objects: list[Object], kind: str) -> list[Object]:
    return [each for each in objects if each["kind"] == kind]


@pytest.mark.parametrize("values", [[], EVERYTHING, ["webhook.certManager.enabled=true"], ["webhook.enabled=false"]])
def test_chart_lints_and_renders_the_same_twice(values: list[str]) -> None:
    Kubectl().helm("lint", "--strict", CHART, *(f"--set={value}" for value in values))
    assert rendered(*values) == rendered(*values)


@pytest.mark.parametrize("value", ["webhook.replica=3", "image.pullPolicy=never", "modules.pods.image=x"])
def test_values_schema_refuses_mistakes(value: str) -> None:
    with pytest.raises(LabError, match="don't meet the specifications"):
        rendered(value)


def test_cert_manager_takes_the_operators_last_right_to_a_secret() -> None:
    objects = rendered("webhook.certManager.enabled=true")
    roles = [role for role in objects if "rules" in role and "operator" in role["metadata"]["name"]]
    assert roles and "secrets" not in json.dumps(roles)
    (certificate,), (webhook,) = of_kind(objects, "Certificate"), of_kind(objects, "ValidatingWebhookConfiguration")
    assert certificate["spec"]["dnsNames"] == [f"headrace-webhook.{NAMESPACE}.svc"]
    assert webhook["metadata"]["annotations"] == {"cert-manager.io/inject-ca-from": f"{NAMESPACE}/headrace-webhook"}


def test_pods_and_policies_pass_the_api_server_and_the_restricted_level(kube: Namespace) -> None:
    kube("label", "namespace", kube.namespace, "pod-security.kubernetes.io/warn=restricted")
    values = ["networkPolicy.enabled=true", f"watchNamespaces={{{kube.namespace}}}", "image.pullSecrets={pull}"]
    objects = rendered(*values, "crds.install=false", "userRoles.create=false", namespace=kube.namespace, release="two")
    assert len(of_kind(objects, "NetworkPolicy")) == 3
    assert kube.try_apply(*objects, dry_run=True).stderr == ""


def test_alerts_fire_when_they_should(tmp_path: Path) -> None:
    (rules,) = of_kind(rendered(*MONITORING), "PrometheusRule")
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules["spec"]))
    cases = Path(shutil.copy(Path(__file__).with_name("alerts_test.yaml"), tmp_path))
    assert "SUCCESS" in run(tool("promtool"), "test", "rules", cases)
    assert {rule["alert"] for rule in rules["spec"]["groups"][0]["rules"]} == set(
        re.findall(r"Headrace[A-Z]\w+", cases.read_text())
    )


def test_dashboard_queries_are_valid(tmp_path: Path) -> None:
    (holder,) = of_kind(rendered(*MONITORING), "ConfigMap")
    panels = json.loads(holder["data"]["headrace.json"])["panels"]
    queries = [query["expr"].replace("$__rate_interval", "5m") for panel in panels for query in panel["targets"]]
    rules = [{"record": f"query_{index}", "expr": query} for index, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert f"{len(rules)} rules found" in run(tool("promtool"), "check", "rules", tmp_path / "rules.yaml")
