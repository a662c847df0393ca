"""A command that waits ends with the cause once its answer cannot come, and not on a status that is merely late."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from http.client import HTTPConnection

import pytest

from headrace.cli.commands.verify import compare
from headrace.cli.sites import waiting
from headrace.cli.sites.calls import Line
from headrace.cli.sites.site import Site
from headrace.local.errors import CommandError
from headrace.module import commands
from headrace.module.commands import Command, serve_commands
from headrace.policy.configs import module_configs
from headrace.policy.errors.exceptions import Refused
from headrace.policy.status.states import graph_status
from headrace.policy.status.topology import Observation
from headrace.spec.base import fingerprint
from headrace.spec.commands import Verified, Verify
from headrace.spec.report import Report
from headrace.spec.resources import ErrorHandler, ReplicationGraph
from headrace.spec.status import GraphStatus
from tests.support.manifests import graph, target

GRAPH = ReplicationGraph.model_validate(graph(targets=[target("a"), target("b")]))
HASHES = {name: fingerprint(config) for name, config in module_configs(GRAPH, []).items()}
EQUAL = Verified(table="t", rows=1, differences=0, unexplained=0)
LINK = "CONNECTION_ERROR"


def seen(module: str, state: str, edge: str = "", type_: str | None = None) -> dict[str, Observation]:
    error = {"edge": edge, "type": type_, "reason": "Cause", "message": "the cure"} if edge else None
    report = Report.model_validate({"config_hash": HASHES[module], "state": state, "error": error})
    return {module: Observation(report, alive=True)}


def status(changed: dict[str, Observation]) -> GraphStatus:
    healthy = {name: seen(name, "Healthy")[name] for name in HASHES}
    return graph_status(GRAPH, [], healthy | changed, None, datetime.now(UTC))


HEALTHY, ABORTED = status({}), status(seen("capture", "Aborted", "capture-queue"))


class ScriptedSite(Site):
    """Shows the statuses one after another and then stays at the last, while a real command port answers `verify`."""

    graph, address = GRAPH, "shop"

    def __init__(self, *statuses: GraphStatus, verify: Command = lambda _: ()) -> None:
        self.at_last_status = threading.Event()
        self._statuses, self._verify = list(statuses), verify

    def live_status(self) -> GraphStatus:
        if len(self._statuses) > 1:
            return self._statuses.pop(0)
        self.at_last_status.set()
        return self._statuses[0]

    @contextmanager
    def _reach(self, module: str, name: str) -> Iterator[Line]:
        yield Line(HTTPConnection("127.0.0.1", serve_commands(0, None, {"verify": self._verify})))

    def handlers(self) -> list[ErrorHandler]:
        return []

    def statuses(self) -> Iterator[GraphStatus]:
        return iter(self._statuses)

    def set_suspended(self, target: str | None, suspended: bool) -> None:
        raise AssertionError("a command that waits changes no graph")


@pytest.fixture(autouse=True)
def quick(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(commands, "_KEEP_ALIVE_SECONDS", 0.01)
    monkeypatch.setattr(waiting, "_LOOK_SECONDS", 0.01)


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        (seen("capture", "Suspended"), "capture is suspended; run `headrace resume shop` first"),
        (seen("applier/a", "Suspended"), "applier/a is suspended; run `headrace resume shop --target a` first"),
        (seen("applier/a", "Aborted", "applier-target"), "applier/a has aborted: the cure"),
        (seen("applier/a", "Retrying", "queue-applier", LINK), "applier/a is retrying: the cure"),
        (
            seen("capture", "Pending", "source-capture") | seen("applier/a", "Retrying", "queue-applier", LINK),
            "capture cannot start: the cure",
        ),
        ({"capture": Observation(None, False, "no such image")}, "capture: no such image"),
        (seen("applier/a", "Pending") | seen("applier/b", "Aborted", "applier-target"), None),
        (seen("applier/a", "Retrying", "applier-target"), None),
        (seen("applier/a", "Copying"), None),
    ],
)
def test_only_a_stop_on_the_way_to_the_target_is_an_obstacle(
    changed: dict[str, Observation], cause: str | None
) -> None:
    obstacle = waiting.find_obstacle(status(changed), "a", "shop")
    assert (obstacle and obstacle.cause) == cause


def test_a_stop_that_status_shows_only_for_a_moment_ends_nothing() -> None:
    waiting.require_running(ScriptedSite(ABORTED, ABORTED, HEALTHY), ["a"])

    def verify(_: object) -> Iterator[Verified]:
        site.at_last_status.wait()
        yield EQUAL

    site = ScriptedSite(ABORTED, ABORTED, HEALTHY, verify=verify)
    assert compare(site, "a", Verify()) == [EQUAL]


def test_a_stop_that_lasts_ends_the_command_before_or_during_its_wait(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(waiting, "STALE_SECONDS", 0.05)
    with pytest.raises(CommandError, match=r"^capture has aborted: the cure$"):
        waiting.require_running(ScriptedSite(ABORTED), ["a"])

    over = threading.Event()
    site = ScriptedSite(HEALTHY, ABORTED, verify=lambda _: [None] * over.wait())
    with pytest.raises(CommandError, match=r"^capture has aborted: the cure$"):
        compare(site, "a", Verify())
    over.set()


def test_a_refusal_comes_with_captures_error_and_an_empty_answer_is_a_failure() -> None:
    def refuse(_: object) -> list[Verified]:
        raise Refused("no tables yet")

    with pytest.raises(CommandError, match="no tables yet\ncapture has aborted: the cure"):
        compare(ScriptedSite(ABORTED, verify=refuse), "a", Verify())
    with pytest.raises(CommandError, match="nothing was compared"):
        compare(ScriptedSite(HEALTHY), "a", Verify())
