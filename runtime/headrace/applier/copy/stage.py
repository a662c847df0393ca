"""The source's rows as texts in a temporary table of the target, mapped, and ready to be compared."""

import uuid
from dataclasses import dataclass, replace

from psycopg import sql

from headrace.module.postgres.compose import commas, compose, copy_in, slot, text_array
from headrace.module.postgres.database import Database


@dataclass(frozen=True)
class Stage:
    """Each change returns another, which holds once the transaction has committed."""

    name: sql.Identifier
    width: int
    rows: int = 0
    widest: int = 1
    """The bytes of a row, in the text whose rows were largest."""

    @classmethod
    def for_transaction(cls, database: Database, purpose: str, width: int) -> "Stage":
        stage = cls(sql.Identifier("pg_temp", f"headrace_{purpose}_{width}"), width)
        template = "CREATE TEMP TABLE IF NOT EXISTS {0} ({1}) ON COMMIT DROP; TRUNCATE {0}"
        database.execute(compose(template, stage.name, stage._columns))
        return stage

    @classmethod
    def for_session(cls, database: Database, width: int) -> "Stage":
        stage = cls(sql.Identifier("pg_temp", f"headrace_pieces_{uuid.uuid4().hex}"), width)
        database.execute(compose("CREATE TEMP TABLE {} ({})", stage.name, stage._columns))
        return stage

    def add(self, database: Database, text: bytes) -> "Stage":
        rows = copy_in(database, compose("COPY {} FROM STDIN", self.name).as_bytes(database), [text]) if text else 0
        return replace(self, rows=self.rows + rows, widest=max(self.widest, len(text) // max(rows, 1)))

    def remove(self, database: Database, text: bytes) -> "Stage":
        """One row for each line."""
        if not text:
            return self
        statement = compose(
            "DELETE FROM {stage} WHERE ctid = ANY (ARRAY(SELECT place FROM ("
            " SELECT s.ctid AS place, pg_catalog.row_number() OVER (PARTITION BY gone.row) <= gone.copies AS goes"
            " FROM {stage} s JOIN (SELECT {row} AS row, count(*) AS copies FROM {gone} s GROUP BY 1) gone"
            " ON gone.row = {row}) alike WHERE goes))",
            stage=self.name,
            gone=Stage.for_transaction(database, "gone", self.width).add(database, text).name,
            row=text_array(map(slot, range(self.width))),
        )
        return replace(self, rows=self.rows - database.execute(statement, prepare=False).rowcount)

    def drop(self, database: Database) -> None:
        database.execute(compose("DROP TABLE IF EXISTS {}", self.name))

    @property
    def _columns(self) -> sql.Composed:
        return commas(compose("{} text", sql.Identifier(f"c{at}")) for at in range(self.width))
