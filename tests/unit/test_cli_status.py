"""The drawing can be read without colour, and what it quotes stays text."""

import io
import json
from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree

import pytest
from rich.console import Console, Group

from headrace.cli.records import print_details, print_records
from headrace.cli.summary import summarize
from headrace.cli.svg import to_svg
from headrace.cli.text import printable_json
from headrace.local.manifests import load_manifests
from headrace.policy.configs import config_hash, module_configs
from headrace.policy.states import Observation, graph_status
from headrace.spec.commands import Conflict
from headrace.spec.handler import Edge, ErrorType, Subtype
from headrace.spec.report import CopyProgress, ErrorReport, Figures, Report, State

(GRAPH,) = load_manifests([Path(__file__).parents[2] / "examples" / "02-pgbench.yaml"]).graphs
HOSTILE = "[red]:bomb:</text><script>&\x1b[2J\x9b\u202e\r\n\uffff"
SPELLED = r"[red]:bomb:</text><script>&\x1b[2J\x9b\u202e\r\n\uffff"
VIOLATION = ErrorReport(
    edge=Edge.APPLIER_TARGET,
    reason="ConstraintViolation",
    message="A row breaks orders_pkey.",
    type=ErrorType.CONSTRAINT,
    subtype=Subtype.PK,
    table="public.orders",
    vector="7:1",
)


def summary(**reports: Report) -> Group:
    observations = {}
    for name, config in module_configs(GRAPH, []).items():
        report = reports.get(name.removeprefix("applier/"), Report(state=State.HEALTHY))
        observations[name] = Observation(report.model_copy(update={"config_hash": config_hash(config)}), alive=True)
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
        "default/bank   ✗ Aborted   not Ready",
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
        "A row breaks orders_pkey.",
        "table public.orders",
        "  $ headrace conflicts show bank --target reporting  # see the row",
        "  $ headrace resume bank --target reporting  # once it is mended",
        "  $ headrace skip bank --target reporting  # or go on without the row",
        "",
        "◌ queue-applier/archive: CONNECTION_ERROR, attempt 3",
        "Kafka is down.",
        "  $ headrace check bank --target archive  # find the cause",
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


def test_names_stay_text_in_the_terminal_and_in_svg() -> None:
    report = Report(state=State.ABORTED, error=VIOLATION.model_copy(update={"table": HOSTILE, "message": HOSTILE}))
    assert on_screen(reporting=report).count(SPELLED) == 2
    picture = ElementTree.fromstring(to_svg(summary(reporting=report), "bank"))
    assert "".join(picture.itertext()).count(SPELLED) == 2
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
