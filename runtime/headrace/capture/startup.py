"""Brings the topics, publications and slot into being, and settles where the stream goes on from."""

from typing import NamedTuple

from headrace.capture.preflight import server_findings
from headrace.capture.publishing.publications import read_owner_notes
from headrace.capture.publishing.publisher import Publisher
from headrace.capture.publishing.source_catalog import SourceCatalog
from headrace.capture.slot import slots
from headrace.capture.slot.slots import SlotState, System
from headrace.module.postgres.database import Database
from headrace.module.supervisor import Supervisor
from headrace.policy.continuity import Commit
from headrace.policy.errors.classify import ROW_TOO_LARGE
from headrace.policy.errors.exceptions import HeadraceError, NotReady, Superseded, Unreachable
from headrace.spec.handler import Edge, ErrorType
from headrace.spec.module import CaptureConfig
from headrace.spec.report import SourceIdentity
from headrace.stream.frames import Checkpoint
from headrace.stream.reader import FrameReader, topic_in_use
from headrace.stream.topics import Topics
from headrace.stream.writer import WRITER

SOURCE_REPLACED = ("SourceChanged", "SourceWentBack", "ContinuityUnproved")
"""The reasons of the aborts that only a person's resync ends."""
_EDGE = Edge.SOURCE_CAPTURE


class Start(NamedTuple):
    checkpoint: Checkpoint
    offset: int
    slot_lsn: int
    gap: str | None


class Startup:
    """Lives as long as the process, and so remembers what one session learns for the next."""

    def __init__(self, config: CaptureConfig, supervisor: Supervisor) -> None:
        self.has_written = False
        self.stuck_by: str | None = None
        """Why the slot can go no further, and must be replaced."""
        self.resync_requested = False
        self.may_advance_slot = False
        """The last session ended for this, after its source had proved to be the same as ever."""
        self._config = config
        self._supervisor = supervisor
        self._memory = supervisor.reporter.state.capture

    @property
    def _may_create(self) -> bool:
        memory = self._memory
        return memory.created_for != self._config.resume_token or self.resync_requested or bool(memory.next_lineage)

    def check_source(self, database: Database, publisher: Publisher) -> None:
        first_start = self._memory.created_for is None
        findings = [it for it in server_findings(database, self._config, first_start) if it.severity == "error"]
        if first_start and not findings:
            findings = [it for it in publisher.findings(database, first_start) if it.severity == "error"]
        if findings:
            more = f" `headrace check` lists {len(findings) - 1} more." if findings[1:] else ""
            if findings[0].reason == "SourceIsStandby":
                raise Unreachable(_EDGE, findings[0].reason, findings[0].sentence)
            raise NotReady(_EDGE, findings[0].reason, findings[0].sentence + more)

    def prepare_topics(self, topics: Topics) -> list[str]:
        """Returns the topics that capture cannot do without."""
        names, spec = self._config.names, self._config.queue.topic
        # The control topic holds nothing of worth, so it alone is made again without being asked.
        wanted: dict[str, dict[str, str]] = {names.control_topic: {"retention.ms": "3600000"}}
        needed = [names.topic, names.error_topic, names.control_topic]
        if self._may_create:
            wanted |= {names.topic: spec.config, names.error_topic: {}}
        else:
            topics.ids(needed[:2])
        if self._config.uses_conflict_topic and (self._may_create or not self._memory.has_conflict_topic):
            wanted[names.conflict_topic] = {}
        if spec.managed and not topics.exist(list(wanted)):
            topics.create(wanted, spec.replicas)
        self._memory.has_conflict_topic = self._config.uses_conflict_topic
        return needed

    def settle(
        self,
        database: Database,
        replication: Database,
        catalog: SourceCatalog,
        reader: FrameReader,
        tail: Checkpoint | None,
    ) -> Start:
        memory, name = self._memory, self._config.names.slot
        known = tail.source if tail else memory.source
        is_accepted = bool(memory.next_lineage and not (tail and tail.source.lineage == memory.next_lineage))
        if not is_accepted:
            _prove_same_database(known, slots.identify(database, replication))
        slot = slots.free_slot(database, name, self._config.graph, known.database_oid if known else None)
        # Read again, since a predecessor could write for as long as it held the slot.
        tail, system = self.read_tail(reader), slots.identify(database, replication)
        if is_accepted:
            tail, known, self.stuck_by = None, None, "SourceChanged"
        if tail:
            _prove_same_history(tail, system, replication)
        lineage = known.lineage if known else memory.next_lineage or ""
        memory.source = SourceIdentity(system_id=system.system_id, database_oid=system.database_oid, lineage=lineage)

        if self._may_create:
            ours = (
                self._config.names.publication in read_owner_notes(database) and self._config.source.publication.managed
            )
            memory.owns_slot = memory.owns_slot or slot is None or ours
            self._remember()
            catalog.publisher.create(database)
        catalog.refresh(database)
        if slot is None and not (self._may_create or memory.slot_released):
            message = (
                f"Slot {name} is missing. Have an admin create it, or let `headrace resume` do so; a resync follows."
            )
            raise Unreachable(_EDGE, "SlotMissing", message)
        lifted = self._supervisor.lifted
        if lifted and lifted.error.reason == "PublicationMissing" and slot and tail and slot.confirmed_lsn <= tail.lsn:
            # The slot would trip over the WAL from when there was no publication, and so abort a second time.
            self.stuck_by = self.stuck_by or "PublicationRecreated"
        if self.stuck_by == "PublicationRecreated" and not slots.may_predate(
            database, name, list(catalog.publications)
        ):
            # The sign that ended the last session does not stand up, and is no reason to give up a slot.
            self.stuck_by = None
        may_advance, self.may_advance_slot = self.may_advance_slot, False
        is_same_run = tail and (tail.timeline, tail.server_started) == (system.timeline, system.started)
        if may_advance and is_same_run and tail and slot and slot.is_usable and slot.confirmed_lsn < tail.lsn:
            slots.advance_slot(database, name, tail.lsn)
            slot = slots.read_slot(database, name)
        cause = self._gap_cause(slot)
        if tail and cause == "SlotRecreated" and (slot is None or slot.confirmed_lsn > tail.lsn):
            _prove_not_restored(tail, system)
        slot_lsn = self._usable_slot(database, replication, slot)
        memory.created_for = self._config.resume_token
        self._remember()

        gap = cause if tail and slot_lsn > tail.lsn else None
        if gap:
            self._allow_healing(gap)
        here = {"source": memory.source, "timeline": system.timeline, "server_started": system.started}
        if tail is None or gap:
            here |= {"lsn": slot_lsn, "last_commit": Commit.before(slot_lsn)}
        return Start(Checkpoint.model_validate((dict(tail) if tail else {}) | here), reader.offset, slot_lsn, gap)

    def confirm_started(self) -> None:
        self.has_written, self.resync_requested = True, False
        self._memory.slot_released, self._memory.next_lineage = False, None

    def read_tail(self, reader: FrameReader) -> Checkpoint | None:
        """Raises if the topic is another graph's, or a successor has written to it."""
        for offset, header in reader.headers_backwards():
            if header.graph == self._config.graph and header.writer > WRITER and self.has_written:
                raise Superseded(Edge.CAPTURE_QUEUE, "Superseded", "A newer capture has taken over.")
            if header.offset == offset:
                if header.graph != self._config.graph:
                    raise topic_in_use(Edge.CAPTURE_QUEUE, self._config.names.topic, header.graph)
                return header.checkpoint
        return None

    def _gap_cause(self, slot: SlotState | None) -> str:
        if self.stuck_by:
            return self.stuck_by
        if slot and slot.is_invalidated:
            return "SlotInvalidated"
        return "SlotReleased" if self._memory.slot_released else "SlotRecreated"

    def _usable_slot(self, database: Database, replication: Database, slot: SlotState | None) -> int:
        if slot and slot.is_usable and not self.stuck_by:
            return slot.confirmed_lsn
        name = self._config.names.slot
        if slot and not (slot.is_usable or slot.is_invalidated):
            raise slots.slot_in_use(name, "another kind of replication")
        self._memory.slot_released = self._memory.owns_slot = True
        self._remember()
        slots.drop_slot(database, name)
        self.stuck_by = None
        return slots.create_slot(replication, name)

    def _allow_healing(self, cause: str) -> None:
        what = {
            "PublicationRecreated": "the publication was dropped and created again",
            ROW_TOO_LARGE: "a row was too large for the source to send",
            "SlotInvalidated": "the source invalidated the slot",
            "SlotReleased": "the slot was dropped, being unusable or past maxRetainedWal",
            "SlotRecreated": "the slot was dropped and created again",
        }[cause]
        self._supervisor.allow_healing(
            HeadraceError(_EDGE, cause, f"Changes are missing from the stream, because {what}.", ErrorType.CONNECTION),
            self.resync_requested,
        )

    def _remember(self) -> None:
        """Nothing is made on the source that the graph's deletion would not know of."""
        if not self._supervisor.reporter.save() and self._memory.created_for is None:
            raise NotReady(_EDGE, "StateUnwritable", "Capture cannot write its state object; check the API server.")


def source_replaced(reason: str, what: str) -> HeadraceError:
    message = (
        f"{what} The targets are untouched. Point the graph at the right source, or run `headrace resync` to make the"
        " targets equal to this one."
    )
    return HeadraceError(_EDGE, reason, message)


def went_back() -> HeadraceError:
    return source_replaced(
        "SourceWentBack", "The source lacks changes that it once sent: it was restored or failed over."
    )


def _prove_same_database(known: SourceIdentity | None, system: System) -> None:
    if known and (known.system_id, known.database_oid) != (system.system_id, system.database_oid):
        raise source_replaced("SourceChanged", "The source is another database than the one that was replicated.")


def _prove_same_history(tail: Checkpoint, system: System, replication: Database) -> None:
    ends = slots.timeline_ends(replication, system.timeline) | {system.timeline: system.lsn}
    if ends.get(tail.timeline, 0) < tail.lsn:
        raise went_back()


def _prove_not_restored(tail: Checkpoint, system: System) -> None:
    """Without the old slot, a restore from files can be ruled out only if the server has run all along."""
    if tail.timeline == system.timeline and tail.server_started != system.started:
        what = "The source restarted and lost its slot, so it may have been restored from a backup."
        raise source_replaced("ContinuityUnproved", what)
