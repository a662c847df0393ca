"""Commands whose answer has to come through the stream, and so cannot come while capture or the applier is stopped.

An applier does not know how capture fares, so the command line watches the graph's status for it.
"""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from rich.console import Console, Group
from rich.text import Text

from headrace.cli.render.output import plain
from headrace.cli.render.progress import progress_of
from headrace.cli.sites.site import Answer, Site, applier
from headrace.local.errors import CommandError
from headrace.policy.configs import CAPTURE
from headrace.spec.handler import ErrorType
from headrace.spec.report import ErrorReport, State
from headrace.spec.status import GraphStatus
from headrace.threads import poll

STALE_SECONDS = 5.0
"""Status may still show a stop for this long after the `resume` or `skip` that ended it."""
OUTAGE_SECONDS = 25.0
"""A command that is under way outlasts a lost connection if one of the built-in handler's first two retries works."""
_LOOK_SECONDS = 0.5


class Obstacle(NamedTuple):
    cause: str
    is_outage: bool = False


def require_running(site: Site, targets: list[str]) -> None:
    """Raises with the cause, unless changes can reach each of the targets."""
    found: list[Obstacle] = []

    def is_running() -> bool:
        status = site.live_status()
        found[:] = filter(None, (find_obstacle(status, target, site.address) for target in targets))
        # A module that is starting has yet to say whether it can.
        return not found and all(_state(status, it) is not State.PENDING for it in (CAPTURE, *map(applier, targets)))

    if not poll(is_running, STALE_SECONDS, _LOOK_SECONDS) and found:
        raise CommandError(found[0].cause)


def await_answer(
    site: Site, target: str, name: str, answer: type[Answer], request: object, purpose: str
) -> list[Answer]:
    """Asks the target's applier. `purpose` is shown on a terminal for as long as that takes."""
    with _progress(purpose) as show:
        watch = _Watch(site, target, show)
        try:
            return list(map(answer.model_validate, site.call(applier(target), name, request, watch.look)))
        except CommandError as error:
            # An applier's refusal may be a mere effect of an error that only status tells.
            if watch.has_given_up or not (obstacle := poll(watch.obstacle, 2 * _LOOK_SECONDS, _LOOK_SECONDS)):
                raise
            raise CommandError(f"{error}\n{obstacle.cause}") from error


def find_obstacle(status: GraphStatus, target: str, address: str) -> Obstacle | None:
    """Capture's comes first, as the applier's may follow from it. A wait for a lock ends by itself, and is none."""
    stalled = status.condition("Stalled")
    for module, scope in ((CAPTURE, address), (applier(target), f"{address} --target {target}")):
        state, error = _state(status, module), _error(status, module)
        if state is State.SUSPENDED:
            return Obstacle(f"{module} is suspended; run `headrace resume {scope}` first")
        if error and state is State.ABORTED:
            return Obstacle(f"{module} has aborted: {error.message}")
        if error and state is State.PENDING:
            return Obstacle(f"{module} cannot start: {error.message}")
        if error and error.type == ErrorType.CONNECTION:
            return Obstacle(f"{module} is retrying: {error.message}", is_outage=True)
        # A module whose pod cannot run reports no error; the condition names it, and may name others instead.
        if state is State.PENDING and stalled and re.search(rf"(^| ){re.escape(module)}[,:]", stalled.message):
            return Obstacle(stalled.message)
    return None


class _Watch:
    def __init__(self, site: Site, target: str, show: Callable[[list[Text]], None]) -> None:
        self.has_given_up = False
        self._site = site
        self._target = target
        self._show = show
        self._blocked_since: float | None = None

    def obstacle(self) -> Obstacle | None:
        # A long comparison is not given up merely because status could not be read.
        with suppress(CommandError):
            status = self._site.live_status()
            self._show(_activity(status, self._target))
            return find_obstacle(status, self._target, self._site.address)
        return None

    def look(self) -> None:
        obstacle, now = self.obstacle(), time.monotonic()
        if obstacle is None:
            self._blocked_since = None
            return
        self._blocked_since = self._blocked_since or now
        if now - self._blocked_since >= (OUTAGE_SECONDS if obstacle.is_outage else STALE_SECONDS):
            self.has_given_up = True
            raise CommandError(obstacle.cause)


@contextmanager
def _progress(purpose: str) -> Iterator[Callable[[list[Text]], None]]:
    """Lines on stderr, which are gone afterwards and never reach a pipe."""
    screen = Console(stderr=True)
    if not screen.file.isatty():
        yield lambda _: None
        return
    with screen.status(plain(purpose)) as line:
        yield lambda activity: line.update(Group(plain(purpose), *activity))


def _activity(status: GraphStatus, target: str) -> list[Text]:
    nodes = {node.name: node for node in status.nodes}
    for module in (CAPTURE, applier(target)):
        if error := _error(status, module):
            return [plain(f"{module}: {error.message}")]
    for module in (applier(target), CAPTURE):
        if module in nodes and (bars := list(progress_of(nodes[module]))):
            return bars
    lag = nodes[applier(target)].lag_seconds if applier(target) in nodes else None
    return [plain(f"{target} is {lag:,}s behind")] if lag else []


def _state(status: GraphStatus, module: str) -> State:
    return next((node.state for node in status.nodes if node.name == module), State.PENDING)


def _error(status: GraphStatus, module: str) -> ErrorReport | None:
    target = module.partition("/")[2]
    return next((edge.error for edge in status.edges if edge.error and edge.name.partition("/")[2] == target), None)
