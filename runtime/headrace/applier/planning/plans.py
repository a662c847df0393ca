"""How the changes of one relation fit one table of the target."""

from collections.abc import Callable, Mapping
from functools import cached_property
from operator import itemgetter
from typing import Any, cast

from headrace.applier.constraints.constraint import Constraint
from headrace.applier.planning.failures import UNLOGGED, misfit
from headrace.applier.target.precision import Survives, survival_test
from headrace.applier.target.tables import Index, TargetColumn, TargetTable
from headrace.mapping.bound import BoundMapping
from headrace.module.postgres.comparison import INTEGER_TYPES, TEXT_TYPES
from headrace.module.postgres.compose import Sql, all_of, commas, compose, same_arrays, text_array
from headrace.module.postgres.types import FIRST_USER_OID
from headrace.policy.errors.failed_change import Failure
from headrace.rows import UNCHANGED, Relation, Row
from headrace.spec.tables import TableName
from headrace.stream import pgoutput
from headrace.stream.records import describe_vector

Change = tuple[Row | None, Row | None]
"""The old and the new row."""
Payload = bytes | tuple[int, Row | None, Row | None]
"""A pgoutput message, or the same taken apart."""


def take_all_apart(payloads: list[Payload]) -> list[Change]:
    if len(payloads) > 1 and set(map(type, payloads)) == {bytes}:
        return pgoutput.decode_changes(cast(list[bytes], payloads))
    return [pgoutput.decode_change(it) if isinstance(it, bytes) else it[1:] for it in payloads]


# The rows of our own subtransactions are younger than our transaction.
_WRITTEN_SINCE = "pg_catalog.age(t.xmin) BETWEEN -100000000 AND pg_catalog.age({}::xid)"


class Route:
    """Where a relation's changes are bound. By itself, it is one on which every change fails."""

    def __init__(
        self, source: Relation, destination: TableName, skipped: frozenset[str], failure: Failure | None
    ) -> None:
        self.source = source
        self.destination = destination
        self.skipped = frozenset(map(ord, skipped))
        self.failure = failure

    def describe(self, old: Row | None, new: Row | None) -> dict[str, Any]:
        return describe_vector(self.source, old, new)


class Plan(Route):
    """Positions are those in a mapped row."""

    is_of_stream = True
    """Its `source` is a shape that the stream has."""

    def __init__(
        self,
        source: Relation,
        bound: BoundMapping,
        table: TargetTable,
        skipped: frozenset[str],
        constraints: list[Constraint],
        forms: Mapping[int, str],
        is_shared: bool = False,
        own_before: int | None = None,
        may_lack_rows: bool = False,
    ) -> None:
        """`forms` are those of the source's own types."""
        super().__init__(source, table.name, skipped, None)
        self.bound = bound
        self.table = table
        self.constraints = constraints
        self.columns = [table.columns[it.name] for it in bound.output.columns]
        self.position = {column.name: at for at, column in enumerate(self.columns)}
        self.written = [at for at, column in enumerate(self.columns) if not column.generated]
        self.own_columns = [it for it in table.columns.values() if not (it.generated or it.name in self.position)]
        """Those that only the target has."""
        self.has_generated_columns = any(it.generated for it in table.columns.values())
        self.referenced_by = [constraint for constraint in constraints if not constraint.on_new_rows]
        self.statements: dict[object, bytes] = {}
        self.forms = forms
        self.is_shared = is_shared
        self.may_lack_rows = may_lack_rows
        """Its table is being copied, so a change that finds no row is no surprise."""
        self.not_own: list[Sql] = [compose(_WRITTEN_SINCE, str(own_before))] if own_before else []
        """Hides the rows that were there before a first copy, so that a row with the same key clashes with them."""
        self.survival_tests: dict[int, Survives] = {
            at: test
            for at, sent in enumerate(bound.output.columns)
            if at in self.written and (test := survival_test(self.columns[at], sent, forms.get(sent.type_oid)))
        }
        """For the columns that could keep less of a value than was sent."""
        self._choose_key()

    def _choose_key(self) -> None:
        output = self.bound.output
        identity = [it.name for it in output.columns if it.identity]
        derived = [it.name for it in output.columns if it.follows_key] if identity else []
        unique = [it for it in self.table.indexes if it.enforced and it.plain and set(it.keys) <= {*identity, *derived}]
        # Under FULL a key other than the primary one may hold NULLs, or be briefly duplicated on the source.
        usable = [it for it in unique if it.primary or (not output.full_identity and set(it.keys) >= set(identity))]
        self.key_index = usable[0] if usable else None
        self.matches_whole_row = output.full_identity and not usable
        names = usable[0].keys if usable else identity
        if not output.full_identity and not set(names) <= set(identity):
            names = names + identity
        # In a table that others feed too, a constant is what tells our rows from theirs.
        names = names + derived if self.is_shared or self.matches_whole_row else names
        self.key = [self.position[name] for name in dict.fromkeys(names)]
        self.assumes_no_sharing = not set(derived) <= set(names)
        if self.matches_whole_row:
            self.key = [at for at in self.written if at in self.key]

    @cached_property
    def compare_key(self) -> list[int] | None:
        """What pairs a row of a copy with a row of the target; None if only the whole row does."""
        primary = next((it.keys for it in self.table.indexes if it.primary), None)
        if primary and self.position.keys() >= set(primary):
            return [self.position[name] for name in primary]
        return None if self.matches_whole_row else self.key or None

    @cached_property
    def other_unique_indexes(self) -> list[Index]:
        return [it for it in self.table.indexes if it.enforced and it is not self.key_index]

    @cached_property
    def guarded(self) -> list[int]:
        """The columns whose every change a unique index, or the target's own identity sequence, has a say in."""
        names = {name for it in self.other_unique_indexes for name in it.reads}
        if any(self.table.columns[name].generated for name in names):
            names = set(self.position)
        names |= {column.name for column in self.columns if column.always_identity}
        return [at for at in self.written if self.columns[at].name in names and at not in self.key]

    def mapped(self, changes: list[Change]) -> list[Change]:
        """Raises FormulaFailed."""
        source = self.source
        if any(map(itemgetter(0), changes)):
            changes = [
                (old, pgoutput.fill_unchanged(source, old, new) if old and new and UNCHANGED in new else new)
                for old, new in changes
            ]
        if not self.bound.changes_rows:
            return changes
        map_old, map_row = self.bound.map_old, self.bound.map_row
        return [(None if old is None else map_old(old), None if new is None else map_row(new)) for old, new in changes]

    def is_exact(self, at: int) -> bool:
        """Whether two different texts from the stream are sure to be two different values in the column."""
        column, sent = self.columns[at], self.bound.output.columns[at].type_oid
        base = column.type.base
        is_alike = (
            sent == base.oid < FIRST_USER_OID or self.forms.get(sent) == base.form or {sent, base.oid} <= INTEGER_TYPES
        )
        return column.equality.is_exact and (
            base.oid in TEXT_TYPES or base.kind == "e" or (is_alike and not self.may_round(at))
        )

    def may_be_refused(self, at: int) -> bool:
        """Whether the column's type could refuse a value that the source's held."""
        column, sent = self.columns[at], self.bound.output.columns[at]
        return not (
            sent.type_oid == column.type_oid < FIRST_USER_OID and column.type_modifier in (-1, sent.type_modifier)
        )

    def survive(self, positions: list[int], value: Callable[[int], Sql]) -> list[Sql]:
        tests = self.survival_tests
        return [compose("{} IS NOT FALSE", tests[at](value(at))) for at in positions if at in tests]

    def canonical(self, positions: list[int], value: Callable[[int], Sql] | None = None) -> Sql:
        """As `texts`, but the same for keys that are equal."""
        typed = self.casts(positions, value) if value else [self.columns[at].of("t") for at in positions]
        return text_array(self.columns[at].equality.canonical(it) for at, it in zip(positions, typed, strict=True))

    def may_round(self, at: int) -> bool:
        """Whether the target's column has a precision of its own, and so may store another value than was sent."""
        column = self.columns[at]
        is_length = column.cast_name in ("character varying", "bpchar")
        return not is_length and column.type_modifier not in (-1, self.bound.output.columns[at].type_modifier)

    def assignments(self, positions: list[int], value: Callable[[int], Sql]) -> Sql:
        return commas(
            compose("{} = {}", self.columns[at].identifier, self.columns[at].cast(value(at))) for at in positions
        )

    def names(self, positions: list[int]) -> Sql:
        return commas(self.columns[at].identifier for at in positions)

    def casts(self, positions: list[int], value: Callable[[int], Sql]) -> list[Sql]:
        return [self.columns[at].cast(value(at)) for at in positions]

    def texts(self, positions: list[int], value: Callable[[int], Sql] | None = None) -> Sql:
        """The columns of `t`, or the given values, in a form that any type can be compared in."""
        return text_array(self.casts(positions, value) if value else (self.columns[at].of("t") for at in positions))

    def match(self, value: Callable[[int], Sql]) -> Sql:
        """The condition under which a row `t` has the key that `value` gives."""
        survive = self.survive(self.key, value) + self.not_own
        if not self.matches_whole_row:
            return all_of([*(self.has_value(at, value(at)) for at in self.key), *survive])
        hints = [self.has_value(at, value(at)) for at in self.key if self._narrows(self.columns[at])]
        return all_of([*hints, same_arrays(self.texts(self.key), self.texts(self.key, value)), *survive])

    def has_value(self, at: int, text: Sql) -> Sql:
        column = self.columns[at]
        may_be_null = not column.not_null and (self.matches_whole_row or self.bound.output.columns[at].follows_key)
        compare = column.equality.holds_or_both_null if may_be_null else column.equality.holds
        return compare(column.of("t"), column.cast(text))

    def _narrows(self, column: TargetColumn) -> bool:
        """Whether its own equality is sure to exist, and worth trying before the comparison of whole rows."""
        return column.type_oid in PLAIN_TYPES or any(it.plain and column.name in it.keys for it in self.table.indexes)

    @property
    def takes_copy_text(self) -> bool:
        """Whether the source's rows can go into COPY as they are."""
        is_whole = bool(self.written) and len(self.written) == len(self.columns)
        return is_whole and not (self.survival_tests or self.bound.changes_rows)

    @cached_property
    def copy_statement(self) -> bytes:
        return compose("COPY {} ({}) FROM STDIN", self.table.identifier, self.names(self.written)).as_bytes()


PLAIN_TYPES = frozenset({20, 21, 23, 25, 1043, 1082, 1114, 1184, 2950})
"""The integers, text, varchar, date, the timestamps and uuid."""


def find_misfit(bound: BoundMapping, table: TargetTable | None, unsent: list[str]) -> Failure | None:
    if table is None:
        return misfit("42P01", "the target has no such table; create it, as `headrace schema` shows")
    for name in table.unlogged:
        return misfit(UNLOGGED, f"{name} is unlogged, so a crash of the target would empty it; make it logged")
    sent = [it.name for it in bound.output.columns]
    for name in sent:
        if name not in table.columns:
            return misfit("42703", f"the target has no column {name}; add it, as `headrace schema` shows", name)
    for column in table.columns.values():
        if column.name in sent or column.generated:
            continue
        if column.name in unsent:
            return misfit(
                "428C9",
                f"the source does not send its generated column {column.name}; generate it on the target too",
                column.name,
            )
        if column.not_null and not (column.has_default or table.has_triggers):
            return misfit(
                "23502",
                f"the target requires column {column.name}, which the source lacks; drop it or give it a default",
                column.name,
            )
    return None
