"""The drawing can be read without colour, and what it quotes stays text."""

import io
import json
import re
from datetime import UTC, datetime
from xml.etree import ElementTree

import pytest
from rich.console import Console, Group

from headrace.cli.commands.verify import all_equal, print_results
from headrace.cli.render.records import print_details, print_records
from headrace.cli.render.summary import summarize
from headrace.cli.render.svg import to_svg
from headrace.cli.render.text import printable_json
from headrace.local.manifests.resources import load_manifests
from headrace.policy.configs import module_configs
from headrace.policy.status.states import graph_status
from headrace.policy.status.topology import Observation
from headrace.spec.base import fingerprint
from headrace.spec.commands import Conflict, Verified
from headrace.spec.handler import Edge, ErrorType, Subtype
from headrace.spec.report import CopyProgress, ErrorReport, Figures, Report, State
from headrace_lab.places import CHECKOUT

(GRAPH,) = load_manifests([CHECKOUT / "examples" / "02-pgbench.yaml"]).graphs
HOSTILE = "[red]:bomb:</text><script>&\x1b[2J\x9b\u202e\r\n\uffff"
SPELLED = r"[red]:bomb:</text><script>&\x1b[2J\x9b\u202e\r\n\uffff"
VIOLATION = ErrorReport(
    edge=Edge.APPLIER_TARGET,
    reason="ConstraintViolation",
    message="A row breaks orders_pkey; pass over it with `headrace skip`.",
    type=ErrorType.CONSTRAINT,
    subtype=Subtype.PK,
    table="public.orders",
    vector="7:1",
)


def summary(**reports: Report) -> Group:
    observations = {}
    for name, config in module_configs(GRAPH, []).items():
        report = reports.get(name.removeprefix("applier/"), Report(state=State.HEALTHY))
        observations[name] = Observation(report.model_copy(update={"config_hash": fingerprint(config)}), alive=True)
    return summarize(GRAPH, graph_status(GRAPH, [], observations, None, datetime.now(UTC)), "bank")


def on_screen(**reports: Report) -> str:
    screen = io.StringIO()
    Console(file=screen, width=80, color_system=None).print(summary(**reports))
    return screen.getvalue()


def test_each_state_has_its_own_shape_and_an_error_its_next_command() -> None:
    outage = ErrorReport(edge=Edge.QUEUE_APPLIER, reason="Down", message="Kafka is down.", type=ErrorType.CONNECTION)
    assert on_screen(
        capture=Report(state=State.HEALTHY, figures=Figures(vectors_per_second=1200, lag_seconds=0)),
        reporting=Report(state=State.ABORTED, error=VIOLATION, figures=Figures(lag_seconds=125)),
        archive=Report(state=State.RETRYING, error=outage, attempt=3),
    ).splitlines() == [
        "default/bank   ✗ Aborted   not Ready   not in sync",
        "",
        "source           capture          queue            applier          reporting",
        "Healthy          Healthy          Healthy          Aborted          Healthy",
        "● ─────────────▶ ● ─────────────▶ ● ─────────────▶ ✗ ━━━━ Red ━━━━▶ ●",
        "                 1,200 rows/s     │                lag 2m5s",
        "                 lag 0s           │",
        "                                  │",
        "                                  │                applier          archive",
        "                                  │                Healthy          Healthy",
        "                                  └─-- retry 3 --▶ ● ─────────────▶ ●",
        "",
        "✗ applier-target/reporting: CONSTRAINT_VIOLATION/PK",
        "A row breaks orders_pkey; pass over it with `headrace skip`.",
        "table public.orders",
        "  $ headrace conflicts show bank --target reporting  # see the row",
        "  $ headrace resume bank --target reporting  # once it is mended",
        "  $ headrace skip bank --target reporting  # or go on without the row",
        "",
        "◌ queue-applier/archive: CONNECTION_ERROR, attempt 3",
        "Kafka is down.",
        "  $ headrace check bank --target archive  # find the cause",
        "",
        "Not in sync: applier/reporting: It has aborted on a change that public.orders ",
        "therefore lacks.",
    ]


@pytest.mark.parametrize(
    ("estimate", "shown"), [(1000, "50%  500 of about 1,000 rows"), (10, "99%"), (0, "25%  500 rows")]
)
def test_a_copy_has_a_bar_however_good_the_estimate(estimate: int, shown: str) -> None:
    progress = CopyProgress(table="public.a", tables_done=1, tables_total=4, rows_done=500, rows_estimated=estimate)
    screen = on_screen(archive=Report(state=State.COPYING, figures=Figures(copy_progress=progress)))
    assert "applier/archive is copying public.a, table 2 of 4\n█" in screen
    assert f"░  {shown}" in screen


def test_skipped_rows_and_a_pause_point_to_their_commands() -> None:
    screen = on_screen(
        reporting=Report(state=State.HEALTHY, figures=Figures(skipped=4)), archive=Report(state=State.SUSPENDED)
    )
    for expected in ("not in sync", "4 skipped", "headrace conflicts repair bank", "resume bank --target archive"):
        assert expected in screen


def offered(screen: str) -> set[str]:
    return set(re.findall(r"\$ headrace (\w+)", screen))


@pytest.mark.parametrize(
    ("sql_state", "message", "commands"),
    [
        ("42703", "No such column; `headrace skip`.", {"schema"}),
        ("42P16", "It is unlogged.", {"check"}),
        ("55000", "Others feed it too.", {"check"}),
        ("22P02", "Not a number; `headrace skip`.", {"check", "skip"}),
        ("22P02", "No such value; see `headrace schema`, or `headrace skip`.", {"schema", "skip"}),
    ],
)
def test_a_change_that_does_not_fit_is_offered_only_what_helps(
    sql_state: str, message: str, commands: set[str]
) -> None:
    error = VIOLATION.model_copy(update={"type": ErrorType.DML, "sql_state": sql_state, "message": message})
    assert offered(on_screen(reporting=Report(state=State.ABORTED, error=error))) == commands | {"conflicts", "resume"}


def test_an_unproved_table_is_offered_verify_and_a_missing_one_schema() -> None:
    screen = on_screen(archive=Report(state=State.HEALTHY, unproved=["public.t may differ."]))
    assert screen.startswith("default/bank   ● Healthy   Ready   unproved\n")
    assert "Unproved: applier/archive: public.t may differ." in screen
    assert offered(screen) == {"verify"}
    missing = Report(state=State.HEALTHY, out_of_sync=["public.t is missing; `headrace schema` prints the DDL."])
    assert offered(on_screen(archive=missing)) == {"schema"}


@pytest.mark.parametrize(
    ("fields", "shown", "passes"),
    [
        ({}, "equal", True),
        ({"unchecked": ["Not others' rows."]}, "partly checked: Not others' rows.", True),
        ({"unchecked": ["Not others' rows."], "message": "A gap."}, "not proved: A gap. Not others' rows.", False),
        ({"unchecked": ["Not others' rows."], "differences": 1}, "differs: Not others' rows.", False),
        ({"differences": 1, "repaired": True}, "repaired", True),
        ({"differences": 1, "repaired": True, "message": "A gap."}, "not proved: A gap.", False),
        ({"rows": 0, "message": "It is withheld."}, "not compared: It is withheld.", False),
    ],
)
def test_verify_says_equal_only_of_a_table_that_it_compared_whole(
    fields: dict[str, object], shown: str, passes: bool, capsys: pytest.CaptureFixture[str]
) -> None:
    results = {"a": [Verified.model_validate({"table": "t", "rows": 9, "differences": 0, "unexplained": 0} | fields)]}
    print_results(results)
    assert capsys.readouterr().out.splitlines()[1].endswith(f"  {shown}")
    assert all_equal(results) == passes


def test_names_stay_text_in_the_terminal_and_in_svg() -> None:
    report = Report(state=State.ABORTED, error=VIOLATION.model_copy(update={"table": HOSTILE, "message": HOSTILE}))
    assert on_screen(reporting=report).count(SPELLED) == 3
    picture = ElementTree.fromstring(to_svg(summary(reporting=report), "bank"))
    assert "".join(picture.itertext()).count(SPELLED) == 3
    assert not [element for element in picture.iter() if "script" in element.tag]


def test_row_values_stay_text(capsys: pytest.CaptureFixture[str]) -> None:
    vector = {"key": ["id"], "old": None, "new": {"id": HOSTILE, HOSTILE: "NULL", "note": None}}
    record = Conflict(
        id="7:1", table=HOSTILE, opcode="I", error_code="P", action="C", message=HOSTILE, created_at="", vector=vector
    )
    print_records({"reporting": [record]})
    print_details({"reporting": [record]})
    printed = capsys.readouterr().out
    assert printed.replace("\n", "").isprintable()
    assert printed.count(SPELLED) == 4
    assert '"NULL"' in printed
    assert json.loads(printable_json(vector)) == vector
    assert printable_json(vector).isprintable()
