"""Exactly once and transaction by transaction, under load, whatever happens to the pods."""

import uuid

import pytest

from headrace_lab import wait_until
from headrace_lab.places import CHECKOUT
from tests.e2e.bank import SCALE, open_bank, under_load, wait_flowing
from tests.e2e.stage import OPERATOR, SYSTEM, Stage, replace_operator, wait_operator

pytestmark = pytest.mark.timeout(900)

MODULES = ("capture", "applier/reporting", "applier/archive")


@pytest.fixture(scope="module")
def upgrade():
    """Changes the operator's arguments, and through them every module's pod. Other tests get the release back."""
    upgrades = []

    def upgrade():
        upgrades.append(f"--set-string=modules.pods.annotations.rollout={uuid.uuid4().hex}")
        _helm_upgrade(upgrades[-1])

    yield upgrade
    if upgrades:
        SYSTEM.helm("rollback", "headrace", "--wait", "--timeout=300s")
        wait_operator()


def _helm_upgrade(setting):
    chart = CHECKOUT / "charts" / "headrace"
    SYSTEM.helm("upgrade", "headrace", chart, "--reuse-values", setting, "--wait", "--timeout=300s")


@pytest.fixture(scope="module")
def first_copy(upgrade):
    """The graph, and the totals that were seen once it was copied. It goes before the release is rolled back."""
    with Stage() as stage:
        graph = stage.add("bank", ["reporting", "archive"])
        open_bank(graph)
        stage.grant()
        with under_load(graph) as seen:
            stage.create()
            graph.wait_healthy()
            wait_flowing(graph)
            # The totals disagree while the tables fill.
            for totals in seen.values():
                totals.clear()
            wait_until(lambda: all(len(set(it)) > 1 for it in seen.values()), "the balances to move")
        yield graph, seen


@pytest.fixture
def bank(first_copy):
    return first_copy[0]


def assert_exact(graph, seen):
    tables = graph.source.tables()
    wanted = graph.source.digests(tables)
    assert wanted["public", "pgbench_accounts"][0] == SCALE * 100_000
    for target, database in graph.targets.items():
        assert [totals for totals in seen[target] if len(set(totals)) > 1] == []
        assert len(set(seen[target])) > 1, "the auditor must have seen the balances move"
        assert database.digests(tables) == wanted
        assert graph.conflicts(target) == []
    assert graph.records() == []


def test_a_database_under_load_is_copied_and_then_streamed_to_two_targets(first_copy):
    assert_exact(*first_copy)


def test_kubectl_get_shows_the_graph_ready_with_its_lag(bank):
    bank.wait_for(lambda status: status["state"] == "Healthy" and status.get("lagSeconds") == 0)
    row = bank.printed()
    assert list(row) == ["NAME", "READY", "INSYNC", "STATE", "LAG", "SKIPPED", "MESSAGE", "AGE"]
    assert (row["READY"], row["STATE"], row["SKIPPED"]) == ("True", "Healthy", "0")
    assert row["LAG"].isdigit()


def test_deleting_the_capture_applier_and_operator_pods_loses_and_repeats_nothing(bank):
    with under_load(bank) as seen:
        for module in ("capture", "applier/reporting"):
            wait_flowing(bank)
            bank.replace_pod(module)
        wait_flowing(bank)
        pods = list(map(bank.pod, MODULES))
        replace_operator()
        wait_flowing(bank)
        assert list(map(bank.pod, MODULES)) == pods, "a new operator must leave running modules alone"
    assert_exact(bank, seen)


def test_a_helm_upgrade_that_rolls_every_pod_loses_and_repeats_nothing(bank, upgrade):
    def pods():
        return {*map(bank.pod, MODULES), *(pod["metadata"]["name"] for pod in SYSTEM.items("pods", OPERATOR))}

    with under_load(bank) as seen:
        wait_flowing(bank)
        before = pods()
        upgrade()
        wait_until(lambda: not pods() & before, "the operator's and the modules' pods to be replaced", interval=1)
        bank.space("wait", "--for=condition=Ready", "--timeout=200s", *(f"pod/{bank.pod(it)}" for it in MODULES))
        wait_flowing(bank)
    assert_exact(bank, seen)
