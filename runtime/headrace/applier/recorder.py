"""Writes the records of failed vectors to the conflict table and to the topics."""

from collections import Counter
from collections.abc import Iterable

from headrace.applier.conflicts import Conflicts
from headrace.applier.ledger import Ledger
from headrace.applier.rulings import Case
from headrace.spec.handler import Action, ErrorType
from headrace.spec.module import ApplierConfig
from headrace.stream.records import publish
from headrace.stream.sender import Sender


class Recorder:
    def __init__(self, config: ApplierConfig, ledger: Ledger, conflicts: Conflicts, sender: Sender, limit: int) -> None:
        self._config = config
        self._ledger = ledger
        self._conflicts = conflicts
        self._sender = sender
        self._limit = limit

    def record(self, batches: Iterable[list[Case]]) -> Counter[str]:
        """Returns, once Kafka has every record, how often each handler fired. The table's rows commit later."""
        names, target, ledger = self._config.names, self._config.target, self._ledger
        fired: Counter[str] = Counter()
        for cases in batches:
            records = [case.record(ledger.position.source_id or 0) for case in cases]
            for case, record in zip(cases, records, strict=True):
                if case.from_capture:
                    continue
                publish(self._sender, names.error_topic, record, target.name, self._limit)
                if target.options.save_to_kafka and record.type == ErrorType.CONSTRAINT:
                    publish(self._sender, names.conflict_topic, record, target.name, self._limit)
            if target.options.save_to_db:
                self._conflicts.write(records)
            fired.update(it.ruling.handler for it in cases if it.ruling.handler and not it.from_capture)
            for table, count in Counter(it.source for it in cases if it.ruling.action == Action.CONTINUE).items():
                ledger.edit(str(table)).skipped += count
        self._sender.flush()
        return fired
