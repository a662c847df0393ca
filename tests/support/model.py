"""What error handling promises, as plainly as it can be written: one source transaction at a time, in memory."""

import copy
from dataclasses import dataclass, field

COLUMNS = {"parent": ("id", "code", "n"), "child": ("id", "parent", "rank"), "bag": ("a", "b")}
CONSTRAINTS = {
    "unique": "ALTER TABLE parent ADD UNIQUE (code)",
    "check": "ALTER TABLE parent ADD CHECK (n < 8); ALTER TABLE bag ADD CHECK (b < 3)",
    "required": "ALTER TABLE parent ALTER n SET NOT NULL",
    "foreign": "ALTER TABLE child ADD FOREIGN KEY (parent) REFERENCES parent ON DELETE CASCADE",
    "deferred": "ALTER TABLE child ADD UNIQUE (rank) DEFERRABLE",
}


@dataclass(frozen=True)
class Vector:
    table: str
    old: tuple | None
    new: tuple | None

    @property
    def opcode(self):
        return "I" if self.old is None else "D" if self.new is None else "U"


class Stopped(Exception):
    pass


@dataclass
class Model:
    constraints: set
    handlers: list
    rows: dict
    records: list = field(default_factory=list)
    """(transaction, place in it, error code, action)."""
    skips: dict = field(default_factory=dict)
    stopped_at: int | None = None

    def after(self, numbered_transactions):
        model = copy.deepcopy(self)
        for number, vectors in numbered_transactions:
            if model.stopped_at is None:
                model._transaction(number, vectors)
        return model

    def after_as_one(self, numbered_transactions):
        """The one exception: a violation that a later transaction of the batch cures may pass. None if it stops."""
        places = [(number, seq) for number, vectors in numbered_transactions for seq in range(1, len(vectors) + 1)]
        model = self.after([(0, [it for _, vectors in numbered_transactions for it in vectors])])
        if model.stopped_at is not None:
            return None
        known = len(self.records)
        model.records[known:] = [(*places[seq - 1], *rest) for _, seq, *rest in model.records[known:]]
        strict = self.after(numbered_transactions)
        return model if strict.stopped_at is not None or set(model.records) <= set(strict.records) else None

    def _transaction(self, number, vectors):
        rows, skips, left_out = self.rows, self.skips, {}
        try:
            while True:
                self.rows, self.skips = copy.deepcopy(rows), dict(skips)
                failed, blamed = self._try(vectors, left_out)
                for seq, code in [*sorted(failed.items()), *sorted(blamed.items())]:
                    self._rule(vectors[seq - 1], seq, code)
                if not blamed:
                    self.records += [(number, seq, code, "C") for seq, code in sorted(failed.items())]
                    return
                left_out |= blamed
        except Stopped as stop:
            self.rows, self.skips, self.stopped_at = rows, skips, number
            self.records.append((number, *stop.args, "A"))

    def _try(self, vectors, left_out):
        failed, touched = dict(left_out), {}
        for seq, vector in enumerate(vectors, 1):
            if seq not in left_out:
                rows = self.rows[vector.table]
                before = self._find(vector)
                others = list(rows)
                if before is not None:
                    others.remove(before)
                if code := vector.new and self._violation(vector.table, vector.new, others):
                    failed[seq] = code
                else:
                    self.rows[vector.table] = others + [vector.new] * (vector.new is not None)
                    touched |= dict.fromkeys(_keys_touched(vector.table, before, vector.new), seq)
        blamed = {}
        for (code, key), seq in sorted(touched.items(), key=lambda it: it[0][0]):
            if self._offends(code, key):
                blamed[seq] = code
        return failed, blamed

    def _find(self, vector):
        if vector.old is None:
            return None
        width = 2 if vector.table == "bag" else 1
        return next((row for row in self.rows[vector.table] if row[:width] == vector.old[:width]), None)

    def _violation(self, table, row, others):
        on = self.constraints
        if table == "bag":
            return "C" if "check" in on and (row[1] or 0) >= 3 else None
        if table == "parent" and (("required" in on and row[2] is None) or ("check" in on and (row[2] or 0) >= 8)):
            return "C"
        if any(other[0] == row[0] for other in others):
            return "P"
        if table == "parent" and "unique" in on and row[1] is not None and any(other[1] == row[1] for other in others):
            return "C"
        return None

    def _offends(self, code, key):
        children = self.rows["child"]
        if key is None:
            return False
        if code == "C":
            return "deferred" in self.constraints and sum(row[2] == key for row in children) > 1
        orphans = any(row[1] == key for row in children) and all(row[0] != key for row in self.rows["parent"])
        return "foreign" in self.constraints and orphans

    def _rule(self, vector, seq, code):
        def matches(handler):
            return (
                handler.get("subtype", code)[0] == code
                and vector.opcode in [it[0] for it in handler.get("opcodes", "IUD")]
                and vector.table in handler.get("tables", COLUMNS)
            )

        def rank(handler):
            return handler["type"] == "ANY_ERROR", "subtype" not in handler, "tables" not in handler

        handler = min(filter(matches, self.handlers), key=rank, default=None)
        if handler is None or handler["action"] == "ABORT":
            raise Stopped(seq, code)
        index = self.handlers.index(handler)
        if self.skips.get(index, 0) >= handler.get("continueMax", float("inf")):
            raise Stopped(seq, code)
        self.skips[index] = self.skips.get(index, 0) + 1


def _keys_touched(table, before, after):
    if table == "parent" and before and (not after or after[0] != before[0]):
        yield "F", before[0]
    for code, at in (("F", 1), ("C", 2)):
        if table == "child" and after and (not before or before[at] != after[at]):
            yield code, after[at]
