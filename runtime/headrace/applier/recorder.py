"""Writes the records of failed changes to the conflict table and to the topics.

They are held back until their transaction is about to commit, so that none is published for a try that is undone.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

from pydantic_core import to_json

from headrace.applier.conflicts import Conflicts, conflict_row
from headrace.applier.ledger import Ledger
from headrace.applier.rulings import Case
from headrace.applier.spool import Spool
from headrace.applier.wire import open_wire
from headrace.rows import Row
from headrace.spec.handler import Action, ErrorType
from headrace.spec.module import ApplierConfig
from headrace.spec.tables import TableName
from headrace.stream.records import KafkaRecord, to_kafka
from headrace.stream.sender import Sender

_AT_ONCE = 500


class Recorder:
    def __init__(self, config: ApplierConfig, ledger: Ledger, conflicts: Conflicts, sender: Sender, limit: int) -> None:
        self._config = config
        self._ledger = ledger
        self._conflicts = conflicts
        self._sender = sender
        self._limit = limit
        self.discard()

    def discard(self) -> None:
        self._held: Spool[tuple[list[Row], list[tuple[str, KafkaRecord]]]] = Spool()
        self._fired: Counter[str] = Counter()
        self._skipped: Counter[TableName] = Counter()

    def hold(self, cases: Iterable[Case]) -> None:
        names, target, source_id = self._config.names, self._config.target, self._ledger.records_id
        remaining = iter(cases)
        while batch := list(islice(remaining, _AT_ONCE)):
            rows, messages = [], []
            for case in batch:
                record, vector = case.record(source_id), to_json(case.vector)
                if target.options.save_to_db:
                    rows.append(conflict_row(record, vector))
                if not case.from_capture:
                    message = to_kafka(record, vector, target.name, self._limit)
                    messages.append((names.error_topic, message))
                    if target.options.save_to_kafka and record.type == ErrorType.CONSTRAINT:
                        messages.append((names.conflict_topic, message))
            self._held.add((rows, messages))
            self._fired.update(it.ruling.handler for it in batch if it.ruling.handler and not it.from_capture)
            self._skipped.update(it.source for it in batch if it.ruling.action == Action.CONTINUE)

    def release(self) -> Counter[str]:
        """Returns, once Kafka has every record, how often each handler fired. The table's rows commit later."""
        with open_wire(self._ledger.database) as wire:
            for rows, messages in self._held.drain():
                if rows:
                    self._conflicts.write(wire, rows)
                for topic, (key, value, headers) in messages:
                    self._sender.send(topic, value, key=key, headers=headers)
                self._sender.poll()
        self._sender.flush()
        for table, count in self._skipped.items():
            self._ledger.edit(str(table)).skipped += count
        return self._fired
