"""The commands that only look: check, schema and tail."""

import json
import subprocess

FOOTPRINT = """
    SELECT (SELECT count(*) FROM pg_replication_slots WHERE database = current_database()),
           (SELECT count(*) FROM pg_publication), to_regnamespace('grdl')
"""


def test_check_changes_nothing_and_its_cures_are_enough_to_start(pipeline):
    pipeline.source("CREATE TABLE t (id int PRIMARY KEY, price numeric(8, 2))", "CREATE TABLE keyless (n int)")
    pipeline.source("INSERT INTO t VALUES (1, 2.5)")
    pipeline.target("CREATE TABLE t (id int PRIMARY KEY)")
    pipeline.source.grant()
    pipeline.source.admin(f"ALTER ROLE {pipeline.source.role} NOREPLICATION")
    pipeline.write_manifest()

    findings = pipeline.cli_json("check", expect=1)
    assert {"PrivilegeMissing", "ReplicaIdentityMissing", "WalRetentionUnlimited"} <= {it["reason"] for it in findings}
    assert pipeline.source.admin(FOOTPRINT) == pipeline.target.admin(FOOTPRINT) == [(0, 0, None)]
    assert list(pipeline.folder.iterdir()) == [pipeline.manifest]

    for finding in findings:
        if finding["severity"] == "error":
            (pipeline.source if finding["module"] == "capture" else pipeline.target).admin(finding["cure"])
    pipeline.target.grant()
    assert "ok       applier/copy" in pipeline.cli("check")
    pipeline.start(grant=False)
    pipeline.await_equal()


def test_check_names_a_refused_password_without_quoting_it(pipeline):
    pipeline.secrets["source"]["uri"] = pipeline.source.uri.replace(pipeline.source.password, "wrong-word")
    del pipeline.secrets["target"]
    pipeline.write_manifest()
    printed = pipeline.cli("check", expect=1)
    assert "password" in printed
    assert "Secret target" in printed
    assert "wrong-word" not in printed


def test_schema_prints_what_a_target_lacks_after_mapping(pipeline):
    pipeline.source('CREATE TABLE "Odd; name" (id int PRIMARY KEY, tags text[], card text, amount numeric)')
    pipeline.source("""INSERT INTO "Odd; name" VALUES (1, '{a}', 'x', 2)""")
    pipeline.spec["source"]["mappings"] = [{"table": '"Odd; name"', "columns": [{"name": "card", "drop": True}]}]
    cents = {"name": "amount", "to": "cents", "formula": "value * 100"}
    pipeline.spec["targets"][0]["mappings"] = [{"table": '"Odd; name"', "to": "sales.orders", "columns": [cents]}]
    pipeline.source.grant()
    pipeline.target.grant()
    pipeline.write_manifest()
    pipeline.target(pipeline.cli("schema", "--target", "copy"))
    pipeline.start()
    assert pipeline.target("SELECT id, tags, cents FROM sales.orders") == [(1, ["a"], 200)]
    assert pipeline.cli("schema") == "-- Target copy lacks nothing\n"


def test_tail_prints_old_changes_and_follows_new_ones(pipeline):
    pipeline.both("CREATE TABLE t (id int PRIMARY KEY, v text)", "CREATE TABLE other (id int PRIMARY KEY)")
    pipeline.start()
    pipeline.source(r"INSERT INTO t VALUES (1, E'\x1b[2J')", "INSERT INTO other VALUES (1)", "DELETE FROM t")
    pipeline.await_captured()
    changes = map(json.loads, pipeline.cli("tail", "--no-follow", "--table", "t").splitlines())
    assert [(it["operation"], it["new"]) for it in changes] == [
        ("INSERT", {"id": "1", "v": "\x1b[2J"}),
        ("DELETE", None),
    ]

    command = ["headrace", "tail", "-f", pipeline.manifest, "--from-beginning", "--limit=4"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as following:
        for _ in range(3):
            following.stdout.readline()
        pipeline.source("INSERT INTO other VALUES (2)")
        assert json.loads(following.stdout.read())["new"] == {"id": "2"}
    assert following.returncode == 0
