"""Mappings hold for the copy as for the stream, and fail closed."""

from headrace.stream.frames import decode_record, unpack_body

CARDS = "CREATE TABLE cards (id int PRIMARY KEY, number text, amount numeric)"
SECRET = "4111-SECRET"


def everything_in_kafka(pipeline):
    frames = (unpack_body(decode_record(record.value())[1])[0] for record in pipeline.records(""))
    return repr([list(frames), [(it.value(), it.headers()) for it in pipeline.records()]])


def test_both_sides_map_the_copy_and_the_stream(pipeline):
    pipeline.source(CARDS, f"INSERT INTO cards VALUES (1, '{SECRET}', 12.34)")
    pipeline.target(
        "CREATE SCHEMA eu; CREATE TABLE eu.payments (id int PRIMARY KEY, cents int8, label text, own text"
        " DEFAULT 'kept')"
    )
    pipeline.spec["source"]["mappings"] = [
        {"table": "cards", "to": "payments", "columns": [{"name": "number", "drop": True}]}
    ]
    columns = [
        {"name": "id", "formula": "value + 100"},
        {"name": "amount", "to": "cents", "formula": "value * 100"},
        {"to": "label", "formula": "'#' + text(row.id)"},
    ]
    mapping = {"table": "payments", "to": "eu.payments", "columns": columns, "skipOperations": ["TRUNCATE"]}
    pipeline.spec["targets"][0]["mappings"] = [mapping]
    pipeline.start()
    pipeline.source(
        f"INSERT INTO cards VALUES (2, '{SECRET}', 1), (3, '', 3)",
        "UPDATE cards SET id = 4 WHERE id = 2; DELETE FROM cards WHERE id = 3",
    )
    pipeline.await_rows("TABLE eu.payments ORDER BY 1", [(101, 1234, "#1", "kept"), (104, 100, "#4", "kept")])
    pipeline.cli("verify")

    pipeline.target("UPDATE eu.payments SET own = 'edited'")
    columns[1]["formula"] = "value * 1000"
    pipeline.apply()
    pipeline.await_rows("SELECT cents, own FROM eu.payments ORDER BY id", [(12340, "edited"), (1000, "edited")])
    pipeline.source("TRUNCATE cards; INSERT INTO cards VALUES (5, '', 0)")
    pipeline.await_rows("SELECT count(*) FROM eu.payments", [(3,)])
    assert SECRET not in everything_in_kafka(pipeline)


def test_a_capture_formula_that_fails_is_recorded_without_the_concealed_value(pipeline):
    pipeline.source(CARDS, f"INSERT INTO cards VALUES (1, '{SECRET}', 0), (2, '{SECRET}', 4)")
    pipeline.target(CARDS)
    columns = [{"name": "number", "formula": "left(value, 4)"}, {"name": "amount", "formula": "100 / value"}]
    pipeline.spec["source"]["mappings"] = [{"table": "cards", "columns": columns}]
    pipeline.handle("skip", edge="capture-queue", type="TRANSFORMATION_ERROR", continueMax=2)
    pipeline.start()
    pipeline.source(f"INSERT INTO cards VALUES (3, '{SECRET}', 0), (4, '', 5)")
    pipeline.await_rows("SELECT id, amount FROM cards ORDER BY 1", [(2, 25), (4, 20)])
    pipeline.kill("capture")
    pipeline.source("INSERT INTO cards VALUES (5, '', 10)", f"INSERT INTO cards VALUES (6, '', 1), (7, '{SECRET}', 0)")
    assert "continueMax" in pipeline.await_error("FormulaFailed")["message"]
    pipeline.await_rows("SELECT max(id) FROM cards", [(5,)])
    pipeline.cli("skip", "--yes")
    pipeline.await_rows("SELECT max(id) FROM cards", [(6,)])
    assert pipeline.conflicts("vector_data #>> '{new,id}', error_code") == [("1", "T"), ("3", "T"), ("7", "T")]
    assert "A capture formula failed" in pipeline.cli("verify", expect=1)
    assert pipeline.status()["state"] == "Healthy"
    assert SECRET not in everything_in_kafka(pipeline) + repr(pipeline.conflicts("*")) + pipeline.log()


def test_a_concealed_column_cannot_leak_under_another_name_or_table(pipeline):
    pipeline.both(CARDS, "CREATE TABLE invoices (id int PRIMARY KEY, number text)")
    pipeline.target("CREATE TABLE backup (LIKE cards INCLUDING ALL)")
    pipeline.source("INSERT INTO invoices VALUES (1, 'plain')")
    mappings = [{"table": "cards", "columns": [{"name": "number", "drop": True}]}]
    pipeline.spec["source"]["mappings"] = mappings
    pipeline.start()
    pipeline.await_equal("invoices")
    pipeline.source(f"CREATE TABLE backup (LIKE cards INCLUDING ALL); INSERT INTO backup VALUES (1, '{SECRET}', 1)")
    pipeline.await_sync("False", "public.backup waits")

    pipeline.source(f"ALTER TABLE cards RENAME number TO pan; INSERT INTO cards VALUES (1, '{SECRET}', 1)")
    pipeline.await_error("MappingMismatch")
    mappings[:] = [{"table": "cards", "columns": [{"name": "pan", "drop": True}]}, mappings[0] | {"table": "backup"}]
    pipeline.apply()
    pipeline.await_rows("TABLE cards UNION ALL TABLE backup", [(1, None, 1)] * 2)

    pipeline.source(f"ALTER TABLE cards RENAME TO renamed; INSERT INTO renamed VALUES (2, '{SECRET}', 2)")
    pipeline.await_error("MappingMismatch")
    pipeline.source("ALTER TABLE renamed RENAME TO cards")
    pipeline.cli("resume")
    pipeline.await_rows("SELECT count(*) FROM cards", [(2,)])
    assert SECRET not in everything_in_kafka(pipeline)


def test_a_formula_of_the_wrong_type_is_a_transformation_error(pipeline):
    pipeline.source("CREATE TABLE t (id int PRIMARY KEY, v text)")
    pipeline.target("CREATE TABLE t (id int PRIMARY KEY, v int)")
    pipeline.spec["targets"][0]["mappings"] = [{"table": "t", "columns": [{"name": "v", "formula": "upper(value)"}]}]
    pipeline.handle("skip", type="TRANSFORMATION_ERROR")
    pipeline.start()
    pipeline.source("INSERT INTO t VALUES (1, 'word'), (2, '5')")
    pipeline.await_rows("TABLE t", [(2, 5)])
    assert pipeline.conflicts() == [("t", "I", "T", "C")]


def test_a_resync_mends_swapped_unique_values_and_spares_what_it_must(pipeline):
    tables = ("swapped", "archive", "events")
    pipeline.both(*(f"CREATE TABLE {it} (id int PRIMARY KEY, u int UNIQUE)" for it in tables))
    pipeline.source(*(f"INSERT INTO {it} VALUES (1, 10), (2, 20)" for it in tables))
    pipeline.spec["source"]["tables"].append({"name": "events", "insertOnly": True})
    pipeline.spec["targets"][0]["mappings"] = [{"table": "archive", "skipOperations": ["DELETE"]}]
    pipeline.start()
    pipeline.source("DELETE FROM archive WHERE id = 1; DELETE FROM events WHERE id = 1")
    pipeline.target("UPDATE swapped SET u = -u; UPDATE swapped SET u = 30 + u; INSERT INTO swapped VALUES (3, 30)")
    pipeline.cli("resync", "--yes")
    pipeline.await_equal("swapped")
    assert pipeline.target("SELECT count(*) FROM (TABLE archive UNION ALL TABLE events) kept") == [(4,)]
    assert pipeline.target.admin("SELECT reason, row_data FROM grdl.displaced_rows ORDER BY row_data ->> 'id'") == [
        ("replaced", {"id": "1", "u": "20"}),
        ("replaced", {"id": "2", "u": "10"}),
        ("removed", {"id": "3", "u": "30"}),
    ]
