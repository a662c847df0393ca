"""No command waits for what cannot come, or passes for want of anything to compare. It ends with the cause."""

from headrace_lab import PostgreSQL
from tests.support import manifests

T = "CREATE TABLE t (id int PRIMARY KEY, n int)"
VERIFY, CUTOVER = ("verify",), ("cutover", "--target", "copy", "--yes")


def assert_both_end_with(pipeline, cause):
    for command in (CUTOVER, VERIFY):
        assert cause in " ".join(pipeline.cli(*command, expect=1).lower().split())


def test_verify_fails_while_the_source_has_never_been_reached(pipeline):
    pipeline.both(T)
    pipeline.secrets["source"]["uri"] = pipeline.source.uri.replace(pipeline.source.password, "wrong-word")
    pipeline.start(wait=False)
    pipeline.await_error("AuthenticationFailed")
    pipeline.until(lambda: pipeline.target.admin("SELECT to_regclass('grdl.positions') IS NOT NULL")[0][0])
    assert "password" in pipeline.cli(*VERIFY, expect=1)


def test_verify_and_cutover_end_with_the_cause_of_a_pending_graph(pipeline):
    pipeline.both(T, "CREATE TABLE keyless (n int)")
    pipeline.start(wait=False)
    pipeline.await_error("ReplicaIdentityMissing")
    assert_both_end_with(pipeline, "keyless")


def test_verify_and_cutover_end_with_the_cause_of_a_stopped_module(pipeline):
    pipeline.both(T)
    pipeline.target("ALTER TABLE t ADD CONSTRAINT small CHECK (n < 50)")
    pipeline.spec["source"]["mappings"] = [{"table": "t", "columns": [{"name": "n", "formula": "100 // value"}]}]
    pipeline.start()
    for value, reason, cause in ((0, "FormulaFailed", "formula"), (1, "ConstraintViolation", "small")):
        pipeline.source(f"INSERT INTO t VALUES ({value}, {value})")
        pipeline.await_error(reason)
        assert_both_end_with(pipeline, cause)
        pipeline.cli("skip")
        pipeline.await_state("Healthy")

    for scope in (("--target", "copy"), ()):
        pipeline.cli("suspend", *scope)
        module = "applier/copy" if scope else "capture"
        pipeline.await_status(lambda it, module=module: manifests.states(it)[module] == "Suspended")
        assert_both_end_with(pipeline, "suspended")


def test_a_resync_that_passes_over_the_rows_sent_for_verify_lets_both_commands_end(lab, make_pipeline):
    # The open writer keeps verify waiting. On a shared server it would hold up everyone's copies too.
    with PostgreSQL(lab.source.version) as server:
        pipeline = make_pipeline(server)
        pipeline.both(T)
        # A mapped table is compared by its rows, which come through the stream.
        pipeline.spec["targets"][0]["mappings"] = [{"table": "t", "columns": [{"name": "n", "formula": "value + 1"}]}]
        pipeline.start()
        with pipeline.source.connect() as writer, pipeline.target.connect() as holder:
            writer.execute("BEGIN; INSERT INTO t VALUES (1, 1)")
            # This stops the applier at the writer's row, short of what is sent for verify.
            holder.execute("BEGIN; LOCK t IN SHARE MODE")
            with pipeline.running(*VERIFY) as verify:
                pipeline.until(lambda: "is still open" in str(pipeline.status()))
                writer.execute("COMMIT")
                pipeline.await_captured()
                pipeline.cli("resync", "--yes")
                holder.execute("COMMIT")
                status, printed = pipeline.outcome(verify)
        # It compares either before the resync or after it, or says that it was interrupted.
        assert status in (0, 1) and printed.strip() and "Traceback" not in printed
        pipeline.await_rows("TABLE t", [(1, 2)])
        pipeline.await_state("Healthy")
        pipeline.cli(*VERIFY)
        pipeline.stop()
