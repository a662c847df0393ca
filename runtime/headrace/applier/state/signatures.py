"""What the difference between two signatures of a table says about its stored values, on either side. No I/O."""

from pydantic import Field

from headrace.module.postgres.comparison import TEXT_TYPES
from headrace.stream.messages import ColumnFacts, Signature


class TargetSignature(Signature):
    """A table that is not partitioned is its own one partition."""

    is_missing: bool = False
    """The rest tells of the table that last had the name."""
    is_unlogged: bool = False
    former_partitions: list[int] = Field(default_factory=list)


def altered_columns(before: Signature, now: Signature) -> dict[str, str]:
    """The columns whose stored values may read differently though no file was rewritten, each with what happened."""
    earlier = before.by_name
    types = {
        oid
        for oid, it in now.types.items()
        if oid in before.types and not set(before.types[oid].marks) <= set(it.marks)
    }

    def change(was: ColumnFacts, column: ColumnFacts) -> str | None:
        old_type, new_type = was.column.type_oid, column.column.type_oid
        if is_replaced(was, column):
            return "was replaced"
        if {new_type, *(type for _, type in column.inputs)} & types:
            return "has a type that was altered"
        if old_type == new_type or {old_type, new_type} <= TEXT_TYPES:
            return None
        forms = [side.types[oid].form for side, oid in ((before, old_type), (now, new_type)) if oid in side.types]
        return None if len(forms) == 2 and forms[0] == forms[1] else "was given another type"

    found = {name: change(earlier[name], it) for name, it in now.by_name.items() if name in earlier}
    for name, expression in now.generated.items():
        if before.generated.get(name, expression) != expression:
            found[name] = "was given another expression"
    return {name: what for name, what in found.items() if what}


def is_replaced(was: ColumnFacts, column: ColumnFacts) -> bool:
    return was.number != column.number or bool(was.inputs and column.inputs and was.inputs != column.inputs)
