"""What the command line does with no server: flags, exit statuses, explain, and its side of a module's commands."""

import json
import re
import socket
import subprocess
import sys
from collections.abc import Iterator
from http.client import HTTPConnection
from pathlib import Path

import jsonpatch
import pytest
import yaml
from click.testing import CliRunner, Result

from headrace.cli.main import SECTIONS, main
from headrace.cli.sites.calls import Line, exchange
from headrace.cli.sites.cluster import suspension_patch
from headrace.local.errors import CommandError
from headrace.local.manifests.resources import load_manifests
from headrace.local.overrides import WHOLE_GRAPH, Overrides
from headrace.module.commands import serve_commands
from headrace.policy.configs import module_configs
from headrace.policy.errors.exceptions import Refused
from headrace_lab.places import CHECKOUT

EXAMPLES = CHECKOUT / "examples"
SHOP, BANK, HANDLERS = (str(next(EXAMPLES.glob(f"0{number}-*"))) for number in (1, 2, 4))


def headrace(*words: str, given: str = "") -> Result:
    return CliRunner().invoke(main, words, input=given, catch_exceptions=False)


def modules_loaded_by(*words: str) -> set[str]:
    script = "import sys; from headrace.cli.main import main; main(standalone_mode=False); print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script, *words], text=True).split())


def test_help_loads_no_heavy_library() -> None:
    assert not modules_loaded_by("--help") & {"pydantic", "rich", "kubernetes", "psycopg", "yaml"}


def test_a_local_run_loads_no_client_library() -> None:
    assert not modules_loaded_by("run", "--help") & {"kubernetes", "kopf", "psycopg", "confluent_kafka"}


@pytest.mark.parametrize("name", [name for section in SECTIONS.values() for name in section])
def test_every_command_has_help_and_a_place_in_the_manual(name: str) -> None:
    assert f"{name} [OPTIONS]" in headrace(name, "--help").stdout
    assert f"`{name}" in (EXAMPLES.parent / "docs" / "cli.md").read_text()


@pytest.mark.parametrize(
    "words",
    [
        ["explain", "-f", SHOP, HANDLERS, "-o", "json"],
        ["explain", "-f", SHOP, HANDLERS, BANK, "shop", "-ojson"],
        ["-f", SHOP, HANDLERS, "-o", "json", "-n", "prod", "explain"],
        ["-f", SHOP, "explain", "shop", "--filename", HANDLERS, "--output=yaml"],
    ],
)
def test_flags_stand_anywhere(words: list[str]) -> None:
    expected = json.loads(headrace("explain", "shop", "-f", SHOP, "-f", HANDLERS, "-o", "json").stdout)
    assert yaml.safe_load(headrace(*words).stdout) == expected


def test_explain_follows_the_ranks() -> None:
    cases = json.loads(headrace("explain", "-f", SHOP, HANDLERS, "-o", "json").stdout)
    assert [(c["table"], c["opcodes"], c["action"], c["handler"]) for c in cases if c["subtype"] == "PK"] == [
        ("public.payments", None, "ABORT", "never-skip-a-payment"),
        (None, ["INSERT"], "CONTINUE", "skip-duplicate-keys"),
        (None, ["UPDATE", "DELETE", "TRUNCATE"], "ABORT", None),
    ]
    assert {c["edge"]: c["handler"] for c in cases if c["type"] == "CONNECTION_ERROR"} == {
        "source-capture": "wait-a-day-for-the-source",
        "capture-queue": "built-in",
        "queue-applier/reporting": "built-in",
        "applier-target/reporting": "built-in",
    }


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["validate", "-f", SHOP, HANDLERS], 0, "ErrorHandler default/follow-new-columns"),
        (["validate"], 2, "-f FILE"),
        (["validate", "-f", "absent.yaml"], 2, "cannot read absent.yaml"),
        (["run", "-f", HANDLERS], 2, "no ReplicationGraph"),
        (["run", "-f", SHOP, BANK, "--status", "status.json"], 2, "one graph's status"),
        (["run", "-f", SHOP, "--status", "absent/status.json"], 2, "does not exist"),
        (["explain", "-f", SHOP, BANK], 2, "name one of the graphs"),
        (["explain", "shoq", "-f", SHOP], 2, "only shop"),
        (["suspend", "-f", SHOP, "--target", "other"], 2, "choose among reporting"),
        (["status", "-f", SHOP], 1, "not running"),
        (["status", "shop", "--kubeconfig", "absent"], 2, "cannot use the kubeconfig"),
        (["resync", "-f", SHOP, "--table", "public.*"], 2, "is a pattern"),
        (["resync", "-f", SHOP], 2, "give --yes"),
        (["verify", "-f", SHOP, "--repair"], 2, "give --yes"),
        (["cutover", "-f", SHOP, "--target", "reporting"], 2, "give --yes"),
        (["conflicts", "show", "shop", "12", "-f", SHOP], 2, "not a record's ID"),
        (["conflicts", "list", "-f", SHOP, "--since", "lately"], 2, "give an age"),
        (["-o", "svg", "explain", "-f", SHOP], 2, "only `status`"),
    ],
)
def test_exit_status_and_message(words: list[str], status: int, message: str) -> None:
    result = headrace(*words)
    assert result.exit_code == status
    assert message in result.output


def test_a_wrong_manifest_is_a_finding_to_validate_and_bad_input_to_run(tmp_path: Path) -> None:
    (wrong := tmp_path / "wrong.yaml").write_text(Path(SHOP).read_text().replace("bootstrapServers", "brokers"))
    for command, status in (("validate", 1), ("run", 2)):
        result = headrace(command, "-f", str(wrong))
        assert result.exit_code == status
        assert "spec.queue.bootstrapServers: is required" in result.output
    assert list(tmp_path.iterdir()) == [wrong]


def test_suspend_and_resume_leave_only_an_annotation() -> None:
    body = yaml.safe_load(Path(BANK).read_text())
    suspended = jsonpatch.apply_patch(body, suspension_patch(body, "archive", True))
    assert [target.get("suspend") for target in suspended["spec"]["targets"]] == [None, True]
    resumed = jsonpatch.apply_patch(suspended, suspension_patch(suspended, "archive", False))
    resumed = jsonpatch.apply_patch(resumed, suspension_patch(resumed, None, False))
    assert resumed["spec"] == body["spec"]
    assert resumed["metadata"]["annotations"].keys() == {"headrace.dev/resume", "headrace.dev/resume.archive"}


def test_a_local_resume_of_one_target_changes_only_its_applier() -> None:
    (graph,), overrides = load_manifests([Path(BANK)]).graphs, Overrides()
    overrides.resume("archive")
    before, after = module_configs(graph, []), module_configs(overrides.applied_to(graph), [])
    assert [name for name in before if before[name] != after[name]] == ["applier/archive"]


def test_an_edit_of_suspend_outranks_an_earlier_command() -> None:
    (graph,), overrides = load_manifests([Path(BANK)]).graphs, Overrides(suspend={WHOLE_GRAPH: False, "archive": True})
    edited = graph.model_copy(deep=True)
    edited.spec.suspend = True
    overrides.yield_to_edit(graph, edited)
    assert overrides.suspend == {"archive": True}


def test_a_refusal_ends_an_answer() -> None:
    def verify(request: object) -> Iterator[object]:
        yield request
        raise Refused("not now")

    line = Line(HTTPConnection("127.0.0.1", serve_commands(0, "t", {"verify": verify})), {"Authorization": "Bearer t"})
    answer = exchange(line, "applier/a", "verify", b'{"a": 1}')
    assert next(answer) == {"a": 1}
    with pytest.raises(CommandError, match="applier/a: not now"):
        next(answer)


def test_an_answer_that_is_cut_off_is_not_taken_for_a_whole_one() -> None:
    connection = HTTPConnection("module")
    connection.sock, module = socket.socketpair()
    with module:
        module.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\n{}\n\r\n")
        module.shutdown(socket.SHUT_WR)
        with pytest.raises(CommandError, match="stopped answering `verify`"):
            list(exchange(Line(connection), "applier/a", "verify", b"{}"))


def test_the_runbook_names_only_reasons_and_alerts_that_exist() -> None:
    root = EXAMPLES.parent
    sources = [*root.glob("runtime/**/*.py"), *root.glob("operator/**/*.py"), *root.glob("charts/**/*.yaml")]
    known = {word for path in sources for word in re.findall(r"\w+", path.read_text())}
    named = set(re.findall(r"`((?:[A-Z][a-z]+){2,})`", (root / "docs" / "runbook.md").read_text()))
    assert named
    assert named - known == set()
