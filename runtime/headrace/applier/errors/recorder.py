"""Writes the records of failed changes to the conflict table and to the topics.

They are held back until their transaction is about to commit, so that none is published for a try that is undone.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

from pydantic_core import to_json

from headrace.applier.state.conflict_table import ConflictTable, conflict_row
from headrace.applier.state.store import MetadataStore
from headrace.applier.target.pipeline import open_pipeline
from headrace.policy.errors.failed_change import FailedChange
from headrace.rows import Row
from headrace.spec.handler import Action, ErrorType
from headrace.spec.module import ApplierConfig
from headrace.spec.tables import TableName
from headrace.spool import Spool
from headrace.stream.records import KafkaRecord, to_kafka
from headrace.stream.sender import Sender

_AT_ONCE = 500


class Recorder:
    def __init__(self, config: ApplierConfig, store: MetadataStore, sender: Sender, limit: int) -> None:
        self._config = config
        self._store = store
        self._conflicts = ConflictTable(store)
        self._sender = sender
        self._limit = limit
        self.discard()

    def discard(self) -> None:
        self._held: Spool[tuple[list[Row], list[tuple[str, KafkaRecord]]]] = Spool()
        self._fired: Counter[str] = Counter()
        self._skipped: Counter[TableName] = Counter()

    def hold(self, changes: Iterable[FailedChange]) -> None:
        names, target, source_id = self._config.names, self._config.target, self._store.records_id
        remaining = iter(changes)
        while batch := list(islice(remaining, _AT_ONCE)):
            rows, messages = [], []
            for failed in batch:
                if failed.commit.is_of_copy:
                    failed = failed._replace(seq=self._store.position.number_copy_record())
                vector = to_json(failed.vector)
                if target.options.save_to_db:
                    rows.append(conflict_row(failed, vector))
                if not failed.from_capture:
                    message = to_kafka(failed, vector, source_id, target.name, self._limit)
                    messages.append((names.error_topic, message))
                    if target.options.save_to_kafka and failed.failure.type == ErrorType.CONSTRAINT:
                        messages.append((names.conflict_topic, message))
            self._held.add((rows, messages))
            self._fired.update(it.decision.handler for it in batch if it.decision.handler and not it.from_capture)
            self._skipped.update(it.source for it in batch if it.decision.action == Action.CONTINUE)

    def release(self) -> Counter[str]:
        """Returns, once Kafka has every record, how often each handler fired. The table's rows commit later."""
        if not self._held:
            return self._fired
        with open_pipeline(self._store.database) as pipeline:
            for rows, messages in self._held.drain():
                if rows:
                    self._conflicts.write(pipeline, rows)
                for topic, (key, value, headers) in messages:
                    self._sender.send(topic, value, key=key, headers=headers)
                self._sender.poll()
        self._sender.flush()
        for table, count in self._skipped.items():
            state = self._store.edit(str(table))
            state.skipped, state.ever_skipped = state.skipped + count, state.ever_skipped + count
        return self._fired
