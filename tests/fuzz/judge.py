"""The fuzzer's own comparison of the two sides, which owes nothing to `headrace verify`."""

from collections import Counter, defaultdict

import psycopg

from tests.fuzz.mappings import FORMULAS_AS_SQL

_TABLES = """
    SELECT nspname || '.' || relname, relkind = 'p', relispartition,
           json_object_agg(attname, format_type(atttypid, atttypmod) ORDER BY attnum)
    FROM pg_class c JOIN pg_namespace s ON s.oid = relnamespace JOIN pg_attribute ON attrelid = c.oid
    WHERE relkind IN ('r', 'p') AND nspname IN ('public', 'eu', 'us') AND attnum > 0 AND NOT attisdropped
    GROUP BY 1, 2, 3
"""
_NUMBERS = ("integer", "bigint", "numeric", "real", "double precision")


class Judge:
    def __init__(self, source, target, mappings):
        self._source, self._target = source, target
        self._mappings = {it["table"]: it for it in mappings}

    def feeders(self):
        """The source's tables, by the target's table that they go to."""
        found = defaultdict(list)
        for name in _catalog(self._source):
            found[self._mappings.get(name, {}).get("to", name)].append(name)
        return found

    def differences(self):
        """A sentence for each of the target's tables that does not hold just what it should."""
        sources, targets = _catalog(self._source), _catalog(self._target)
        found = {}
        for name, feeders in self.feeders().items():
            try:
                found[name] = self._compare({it: sources[it] for it in feeders}, targets.get(name))
            except (psycopg.errors.UndefinedColumn, psycopg.DataError) as error:
                found[name] = error.diag.message_primary
        return {name: why for name, why in found.items() if why}

    def _compare(self, sources, target):
        if not target:
            return "the target lacks it"
        relation, target_types = target
        wanted = Counter()
        for source, (source_relation, types) in sources.items():
            outputs = self._outputs(source, types)
            pairs = [_comparable(*outputs[it], it, target_types.get(it)) for it in sorted(outputs)]
            wanted += _rows(self._source, source_relation, [ours for ours, _ in pairs])
        held = _rows(self._target, relation, [theirs for _, theirs in pairs])
        sides = {"source": wanted - held, "target": held - wanted}
        columns = ", ".join(sorted(outputs))
        return "; ".join(
            f"{rows.total()} only on the {side}, such as ({columns}) = {min(rows)[0]}"
            for side, rows in sides.items()
            if rows
        )

    def _outputs(self, table, types):
        """By the target's column: the SQL that gives it on the source, and its type unless a formula makes it."""
        outputs = {name: (name, type_) for name, type_ in types.items()}
        for rule in self._mappings.get(table, {}).get("columns", ()):
            incoming = outputs.pop(rule.get("name"), None)
            if not incoming:
                outputs[rule["to"]] = (f"{rule['formula']}::text", None)
            elif "formula" in rule:
                outputs[rule["to"]] = (FORMULAS_AS_SQL[rule["formula"]].format(rule["name"]), None)
            elif not rule.get("drop"):
                outputs[rule["to"]] = incoming
        return outputs


def _catalog(connection):
    """Each table that is not a partition: what to select from for its own rows, and its columns' types."""
    return {
        name: (name if is_partitioned else f"ONLY {name}", types)
        for name, is_partitioned, is_partition, types in connection.execute(_TABLES)
        if not is_partition
    }


def _comparable(expression, source_type, column, target_type):
    """Where the types differ, one value may be written in two ways. No cast here loses anything."""
    types = (source_type, target_type)
    if None in types or source_type == target_type:
        return expression, column
    if all(it.startswith(_NUMBERS) for it in types):
        return f"trim_scale({expression}::text::numeric)", f"trim_scale({column}::text::numeric)"
    if all(it.startswith(("date", "timestamp")) for it in types):
        return f"{expression}::timestamptz", f"{column}::timestamptz"
    return expression, column


def _rows(connection, relation, expressions):
    texts = f"SELECT ROW({', '.join(expressions)})::text AS whole FROM {relation}"
    return Counter(connection.execute(f"SELECT left(whole, 200), md5(whole) FROM ({texts}) texts").fetchall())
