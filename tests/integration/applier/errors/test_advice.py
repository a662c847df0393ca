"""What a person on call reads names the table and the column, and the command that it offers helps."""

import re

T = "CREATE TABLE orders (id int PRIMARY KEY, note text)"


def offered(pipeline):
    """The commands that `status` says to run next."""
    return set(re.findall(r"\$ headrace (\w+)", pipeline.cli("status")))


def follow_schema(pipeline):
    pipeline.target(ddl := pipeline.cli("schema", "--target", "copy"))
    return ddl


def test_a_value_that_is_too_long_is_reported_with_its_table_and_column(pipeline):
    pipeline.source(T)
    pipeline.target(T.replace("text", "varchar(3)"))
    pipeline.start()
    pipeline.source("INSERT INTO orders VALUES (1, 'private words')")
    message = pipeline.await_abort()["message"]
    assert "public.orders" in message and "note" in message and "private" not in message
    for printed in (pipeline.cli("status"), pipeline.cli("skip"), pipeline.await_sync("False")["message"]):
        assert "vector" not in printed.lower()


def test_an_error_that_the_target_raises_is_reported_with_its_table(pipeline):
    pipeline.both(T)
    pipeline.target(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE SQLSTATE ''XX001''; END'",
        "CREATE TRIGGER refuse BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION refuse()",
        "ALTER TABLE orders ENABLE ALWAYS TRIGGER refuse",
    )
    pipeline.start()
    pipeline.source("INSERT INTO orders VALUES (1)")
    assert "public.orders" in pipeline.await_abort()["message"]


def test_status_offers_check_for_a_wrong_type_and_schema_for_a_missing_enum_value(pipeline):
    pipeline.both("CREATE TYPE mood AS ENUM ('a', 'c'); CREATE TABLE moods (id int PRIMARY KEY, v mood)")
    pipeline.source(T)
    pipeline.target(T.replace("text", "int"))
    pipeline.start()
    pipeline.source("INSERT INTO orders VALUES (1, 'word')")
    pipeline.await_abort()
    assert offered(pipeline) & {"schema", "check"} == {"check"}
    pipeline.cli("skip")
    pipeline.await_state("Healthy")

    pipeline.source("ALTER TYPE mood ADD VALUE 'b' BEFORE 'c'", "INSERT INTO moods VALUES (1, 'b')")
    pipeline.await_abort("moods")
    assert "schema" in offered(pipeline)
    assert "ADD VALUE" in follow_schema(pipeline)
    pipeline.cli("resume")
    pipeline.await_equal("moods")
    assert pipeline.target("SELECT enum_range(NULL::mood)::text") == [("{a,b,c}",)]


def test_status_offers_schema_and_not_skip_for_a_missing_column_or_table(pipeline):
    pipeline.both(T)
    pipeline.start()
    for key, lack in enumerate(("ALTER TABLE orders DROP note", "DROP TABLE orders")):
        pipeline.target(lack)
        pipeline.source(f"INSERT INTO orders VALUES ({key}, 'a')")
        pipeline.await_abort("orders")
        assert offered(pipeline) & {"schema", "skip"} == {"schema"}
        follow_schema(pipeline)
        pipeline.cli("resume")
        pipeline.await_rows(f"SELECT note FROM orders WHERE id = {key}", [("a",)])
        pipeline.await_state("Healthy")


def test_a_new_table_gets_its_grants_from_schema_or_else_waits_for_them(pipeline):
    target = pipeline.target
    pipeline.both(T)
    pipeline.start()
    target.admin(
        f"ALTER DEFAULT PRIVILEGES FOR ROLE {target.owner} IN SCHEMA public REVOKE ALL ON TABLES FROM {target.role}"
    )
    pipeline.source("CREATE TABLE advised (id int PRIMARY KEY); INSERT INTO advised VALUES (1)")
    pipeline.await_sync("False", "public.advised")
    assert "GRANT" in follow_schema(pipeline)
    pipeline.await_equal("advised")

    pipeline.spec["source"]["tables"].append({"name": "later.*"})
    pipeline.apply()
    pipeline.both("CREATE SCHEMA later; CREATE TABLE later.t (id int PRIMARY KEY)")
    pipeline.source.grant()
    pipeline.await_sync("False", "later.t", "GRANT USAGE")
    follow_schema(pipeline)

    target("CREATE TABLE by_hand (id int PRIMARY KEY)")
    pipeline.source("CREATE TABLE by_hand (id int PRIMARY KEY); INSERT INTO by_hand VALUES (1)")
    pipeline.await_sync("False", "public.by_hand", "GRANT")
    pipeline.source("INSERT INTO orders VALUES (1, 'flows')")
    pipeline.await_equal("orders")
    target(f"GRANT ALL ON by_hand TO {target.role}")
    pipeline.await_equal()
    pipeline.await_sync("True")


def test_many_tables_with_one_trouble_share_one_sentence(pipeline):
    pipeline.both(T)
    pipeline.start()
    pipeline.source("; ".join(f"CREATE TABLE later_{number} (id int PRIMARY KEY)" for number in range(13)))
    message = pipeline.await_sync("False", "public.later_")["message"]
    assert message.count("headrace schema") == 1
    assert ".;" not in message


def test_an_error_reads_as_whole_sentences_and_cites_no_file_of_the_repository(pipeline):
    target = pipeline.target
    pipeline.both(T)
    pipeline.handle("brief", type="CONNECTION_ERROR", action="RETRY", retry={"attempts": 1, "intervalSeconds": 1})
    pipeline.start()
    target(f"REVOKE INSERT ON orders FROM {target.role}")
    pipeline.source("INSERT INTO orders VALUES (1)")
    denied = pipeline.await_abort()

    target(f"GRANT INSERT ON orders TO {target.role}")
    target.admin(f"ALTER ROLE {target.role} PASSWORD 'changed-word'")
    pipeline.cli("resume")
    refused = pipeline.await_abort("password")
    misleading = r"\b(?:sql|docs)/\w+|attempts?\. Then"
    assert [found for it in (denied, refused) for found in re.findall(misleading, it["message"])] == []
