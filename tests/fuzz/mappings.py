"""Mappings, the SQL that the judge takes them to mean, and what else a table needs in the manifests."""

from dataclasses import dataclass, replace

from tests.fuzz import schemas
from tests.fuzz.column_types import TEXT, Type
from tests.fuzz.model import Column

# A formula, its SQL, the column that it reads, and the type that it gives.
_FORMULAS = (
    ("value * 100", "({} * 100)::bigint", Type("numeric(8,2)", ("1.5", "-0.07", "0")), "bigint"),
    ("upper(value)", "upper({})", Type("text", ("'abc'", "''", "noise(300)")), "text"),
    ("md5(value)", "md5({})", TEXT, "text"),
    ("coalesce(value, 0) + 1", "coalesce({}, 0) + 1", Type("int", ("1", "-5")), "int"),
)
FORMULAS_AS_SQL = {formula: sql for formula, sql, _, _ in _FORMULAS}
CLEAR = "confidential"


@dataclass(frozen=True)
class MappedColumn:
    rule: dict
    incoming: Column | None
    outgoing_type: str = ""

    def definition(self, side):
        if side == "source":
            return self.incoming and f"{self.incoming.name} {self.incoming.type.sql}"
        return self.outgoing_type and f"{self.rule['to']} {self.outgoing_type}"


def add_mapping(model, table):
    """Its columns' names are used nowhere else, or capture would hold back the tables that come later."""
    table.mapped_in = model.pick(["capture", "applier"])
    if model.chance(0.6):
        table.mapped_to = f"{table.name}_mapped"
    makers = model.random.sample([_renamed, _dropped, _computed, _constant], model.random.randint(1, 3))
    table.mapped_columns = [make(model, f"m{model.fresh()}") for make in makers]


def add_maskable_column(model, table):
    table.mapped_in, table.maskable = table.mapped_in or model.pick(["capture", "applier"]), f"m{model.fresh()}"
    incoming = Column(table.maskable, Type("text", (f"'{CLEAR} a'", f"'{CLEAR} b' || noise(300)")))
    table.mapped_columns.append(MappedColumn({"name": table.maskable, "to": table.maskable}, incoming, "text"))


def _renamed(model, name):
    return MappedColumn({"name": name, "to": f"{name}_new"}, Column(name, TEXT), "text")


def _dropped(model, name):
    return MappedColumn({"name": name, "drop": True}, Column(name, TEXT))


def _computed(model, name):
    formula, _, incoming, outgoing = model.pick(_FORMULAS)
    return MappedColumn({"name": name, "to": f"{name}_new", "formula": formula}, Column(name, incoming), outgoing)


def _constant(model, name, text="fixed"):
    return MappedColumn({"to": name, "formula": f"'{text}'"}, None, "text")


def add_merged_tables(model):
    """Two tables with the same keys, which only a constant tells apart on the target."""
    shape = schemas.plain(model, model.pick(["primary", "full"]), alterable=False)
    shape = replace(shape, unique="", computed=[], merged=True, mapped_to=f"{shape.name}_all")
    shape.mapped_in = model.pick(["capture", "applier"])
    for region in ("eu", "us"):
        constant = _constant(model, "region", region)
        model.tables.append(replace(shape, name=f"{region}.{shape.name}", mapped_columns=[constant], numbers=[]))


def manifest(table):
    name = table.name if table.merged else f"public.{table.name}"
    wanted = {}
    if table.insert_only or table.merged:
        wanted["table"] = {"name": name, "insertOnly": table.insert_only}
    if table.skips_violations:
        wanted["skipViolations"] = name
    if table.mapped_in:
        mapping = {"table": name, "columns": [dict(it.rule) for it in table.mapped_columns]}
        wanted[table.mapped_in] = mapping | ({"to": f"public.{table.mapped_to}"} if table.mapped_to else {})
    return wanted
