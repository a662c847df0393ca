"""`resync`: marks tables as waiting for a copy, and ends an abort."""

import time
from collections.abc import Iterator

from headrace.applier.connector import TargetConnector
from headrace.applier.jobs import CommandJobs
from headrace.applier.planning.sync_status import SyncStatus
from headrace.applier.state.store import MetadataStore
from headrace.applier.topic.unread import unread_tables
from headrace.module.commands import Body
from headrace.module.supervisor import Supervisor
from headrace.policy.errors.exceptions import Refused
from headrace.spec.commands import Done, Tables
from headrace.spec.report import State
from headrace.spec.tables import TableName
from headrace.stream.reader import FrameReader
from headrace.stream.topics import Topics


def resync(target: TargetConnector, supervisor: Supervisor, jobs: CommandJobs, body: Body) -> Iterator[Done]:
    request, kafka, config = Tables.model_validate(body), target.kafka(), target.config
    topics, topic = Topics(kafka), config.names.topic
    topics.await_creation([topic], seconds=15)
    with supervisor.between_sessions(), target.editing() as store, kafka.consumer() as consumer:
        names, position = chosen_tables(store, request), store.position
        topic_id, reader = topics.ids([topic])[0], FrameReader(kafka, consumer, topic)
        end = reader.watermarks()[1]
        if not request.tables:
            unread = unread_tables(reader, position.offset, end) if topic_id == position.topic_id else None
            for name in (it for it in names if unread is None or store.tables[it].facts.oid in unread):
                store.edit(name).note_gap()
            position.start_at(topic_id, end)
            position.forget_stream()
            jobs.abandon("a resync got in between; try again once it has ended")
        for name in names:
            store.edit(name).require("requested")
        position.count_resync(is_unfinished=False)
        supervisor.lift_abort()
        SyncStatus(store, target.planner(store)).report(supervisor.reporter)
        if not config.suspended:
            supervisor.progressed(copying=True)
    supervisor.reporter.save()
    yield Done(message=f"Target {config.target.name} resyncs {len(names)} table{'s' * (len(names) != 1)}.")


def await_copies(jobs: CommandJobs, _: Body) -> Iterator[Done | None]:
    if jobs.reporter.state.report.state == State.SUSPENDED:
        yield Done(message="The resync begins with `headrace resume`.")
        return
    while jobs.reporter.state.report.state != State.HEALTHY:
        jobs.require_running()
        yield None
        time.sleep(0.1)
    yield Done(message=" ".join(["The resync has ended.", *jobs.reporter.state.report.out_of_sync]))


def chosen_tables(store: MetadataStore, request: Tables) -> list[str]:
    present = [name for name, it in store.tables.items() if not it.gone]
    names = [str(TableName.parse(it)) for it in request.tables]
    for name in set(names).difference(present):
        raise Refused(f"{name} is not replicated to this target; name a table of the source.")
    return names or present
