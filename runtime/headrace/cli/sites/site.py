"""A graph where it runs. Commands are written against this, and so work alike on a cluster and on a local run."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from pydantic import BaseModel
from pydantic_core import to_json

from headrace.cli.flags import Flags
from headrace.cli.sites.calls import Line, exchange
from headrace.local.errors import InputError
from headrace.policy.configs import CAPTURE
from headrace.spec.resources import ErrorHandler, ReplicationGraph
from headrace.spec.status import GraphStatus

Answer = TypeVar("Answer", bound=BaseModel)


def applier(target: str) -> str:
    return f"applier/{target}"


class Site(ABC):
    graph: ReplicationGraph
    address: str
    """The words that name this graph on a command line."""

    @abstractmethod
    def handlers(self) -> list[ErrorHandler]:
        """The handlers that name this graph."""

    @abstractmethod
    def statuses(self) -> Iterator[GraphStatus]:
        """The status now, and again at each change."""

    @abstractmethod
    def live_status(self) -> GraphStatus:
        """The status, read anew. It raises if the graph is not there to be asked anything."""

    @abstractmethod
    def set_suspended(self, target: str | None, suspended: bool) -> None:
        """With `suspended` false this is a resume, which also ends an abort."""

    @abstractmethod
    def _reach(self, module: str, name: str) -> AbstractContextManager[Line]:
        """A connection to the module, for the command of that name."""

    @property
    def name(self) -> str:
        return self.graph.metadata.name

    def status(self) -> GraphStatus:
        return next(self.statuses())

    def targets(self, chosen: str | None = None) -> list[str]:
        names = [target.name for target in self.graph.spec.targets]
        if chosen is not None and chosen not in names:
            raise InputError(f"{self.name} has no target {chosen!r}; choose among {', '.join(names)}")
        return names if chosen is None else [chosen]

    def call(
        self, module: str, name: str, request: object = None, while_waiting: Callable[[], None] | None = None
    ) -> Iterator[dict[str, Any]]:
        with self._reach(module, name) as line:
            yield from exchange(line, module, name, to_json(request or {}), while_waiting)

    def shapes(self) -> dict[str, object]:
        """The tables as they leave capture, in the form that an applier's `check` and `schema` take."""
        return {"shapes": list(self.call(CAPTURE, "describe"))}

    def ask(self, module: str, name: str, answer: type[Answer], request: object = None) -> list[Answer]:
        return list(map(answer.model_validate, self.call(module, name, request)))


def choose_name(name: str | None, names: list[str], place: str) -> str:
    if not names:
        raise InputError(f"there is no ReplicationGraph in {place}")
    if name is None and len(names) > 1:
        raise InputError(f"name one of the graphs in {place}: {', '.join(names)}")
    if name is not None and name not in names:
        raise InputError(f"there is no ReplicationGraph {name!r} in {place}, only {', '.join(names)}")
    return name or names[0]


def address_of(name: str, flags: Flags) -> str:
    given = [("-n", flags.namespace), ("--context", flags.context), ("--kubeconfig", flags.kubeconfig)]
    given += [("-f", str(file)) for file in flags.files]
    return shlex.join([name, *(word for flag, value in given if value for word in (flag, value))])
