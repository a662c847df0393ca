"""`skip`: passes over the change on which the applier aborted."""

from collections.abc import Iterator

from headrace.applier.connector import TargetConnector
from headrace.module.commands import Body
from headrace.module.supervisor import Supervisor
from headrace.spec.commands import Done


def skip(target: TargetConnector, supervisor: Supervisor, _: Body) -> Iterator[Done]:
    with supervisor.skipping() as error, target.editing() as store:
        store.position.skip(str(error.vector))
    name = target.config.target.name
    yield Done(message=f"Target {name} records and skips change {error.vector} of {error.table}, and goes on.")
