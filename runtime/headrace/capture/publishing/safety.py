"""Whether a table can be published without harm to the source's own writes, and copied whole."""

from collections.abc import Callable, Iterator

from headrace.capture.catalog.tables import SourceTable
from headrace.spec.commands import Finding, problem
from headrace.spec.tables import quote


def lacking_identity(table: SourceTable) -> list[SourceTable]:
    """The table and those of its partitions that must be given REPLICA IDENTITY FULL before it is published."""
    parts = [table, *table.leaves]
    key = set(table.key)
    if key and all(it.replica_identity == "f" or key <= set(it.identity_columns) for it in parts):
        return []
    return [it for it in parts if it.replica_identity != "f"]


def publishing_problems(
    table: SourceTable, insert_only: bool, may_make_full: Callable[[SourceTable], bool], version: int
) -> Iterator[Finding]:
    name = table.name
    if not all(it.logged and it.kind != "f" for it in [table, *table.leaves]):
        message = f"{name} is unlogged or has a foreign partition, so it writes no WAL; make it logged or exclude it."
        yield problem("TableNotLogged", message, f"ALTER TABLE {quote(*name)} SET LOGGED;")
    if insert_only:
        return
    lacking = lacking_identity(table)
    if lacking and not all(map(may_make_full, lacking)):
        message = (
            f"{name} has no replica identity, so publishing it would make its updates fail; add a primary key, set"
            " REPLICA IDENTITY FULL, mark it insertOnly, or set keylessTables: SetReplicaIdentityFull."
        )
        cure = " ".join(f"ALTER TABLE {quote(*it.name)} REPLICA IDENTITY FULL;" for it in lacking)
        yield problem("ReplicaIdentityMissing", message, cure)
    full = bool(lacking) or any(it.replica_identity == "f" for it in table.leaves or [table])
    for column in unpublishable_columns(table, version):
        if (full and version >= 180000) or column in table.key:
            message = (
                f"{name} has the generated column {column} in its replica identity, which this PostgreSQL cannot"
                " publish; give it a replica identity of ordinary columns, or mark it insertOnly."
            )
            yield problem("GeneratedColumnInIdentity", message)


def reading_problems(table: SourceTable, role: str) -> Iterator[Finding]:
    name = table.name
    if not table.readable:
        grants = (f"USAGE ON SCHEMA {quote(name.schema)}", f"SELECT ON {quote(*name)}")
        cure = " ".join(f"GRANT {grant} TO {quote(role)};" for grant in grants)
        yield problem("PrivilegeMissing", f"Role {role} cannot read {name}.", cure)
    if table.hides_rows:
        message = f"Row-level security would hide rows of {name} from the copy."
        yield problem("RowSecurityActive", message, f"ALTER ROLE {quote(role)} BYPASSRLS;")


def unpublishable_columns(table: SourceTable, version: int) -> list[str]:
    return [it.name for it in table.columns if it.generated == "v" or (it.generated and version < 180000)]
