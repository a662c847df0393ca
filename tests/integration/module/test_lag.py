"""Lag is the age of the oldest commit that the target lacks, or unknown. It is never a false 0."""

import psutil

from headrace_lab import PostgreSQL, Proxy
from tests.support import manifests

T = "CREATE TABLE t (id int PRIMARY KEY)"
# More than a healthy graph's lag is rounded to.
GROWN = 3


def await_lag_unknown_or_grown(pipeline, state):
    def is_honest():
        status = pipeline.status()
        return status["state"] == state and status.get("lagSeconds", GROWN) >= GROWN

    pipeline.until(is_honest, explain=lambda: f"the lag is {pipeline.status().get('lagSeconds')}")


def await_caught_up(pipeline):
    pipeline.await_equal()
    pipeline.await_status(lambda it: it.get("lagSeconds") == 0)


def test_an_applier_that_aborts_again_after_a_resume_shows_no_false_zero(pipeline):
    def has_aborted_again(status):
        # Until capture has reported, the lag is unknown whatever the applier says.
        states = manifests.states(status)
        is_resumed = status["observedGeneration"] > generation
        return is_resumed and (states["capture"], states["applier/copy"]) == ("Healthy", "Aborted")

    pipeline.both(T)
    pipeline.handle("give-up", type="CONNECTION_ERROR", action="ABORT")
    with Proxy(pipeline.target.server.address) as link:
        pipeline.secrets["target"]["uri"] = link.route(pipeline.target.uri)
        pipeline.start()
        link.stop()
        pipeline.source("INSERT INTO t VALUES (1)")
        pipeline.await_state("Aborted")
        pipeline.await_captured()
        generation = pipeline.status()["observedGeneration"]
        pipeline.cli("resume")
        pipeline.await_status(has_aborted_again)
        await_lag_unknown_or_grown(pipeline, "Aborted")

        link.start()
        pipeline.cli("resume")
        await_caught_up(pipeline)
        pipeline.stop()


def test_a_copy_that_waits_for_an_open_writer_shows_no_false_zero(lab, make_pipeline):
    # On a shared server the open writer would hold up everyone's copies.
    with PostgreSQL(lab.source.version) as server:
        pipeline = make_pipeline(server)
        pipeline.both(T)
        pipeline.start()
        with pipeline.source.connect() as writer, writer.transaction():
            writer.execute("INSERT INTO t VALUES (1)")
            pipeline.cli("resync", "--yes")
            pipeline.await_state("Copying")
            pipeline.source("INSERT INTO t VALUES (2)")
            pipeline.await_captured()
            await_lag_unknown_or_grown(pipeline, "Copying")
        await_caught_up(pipeline)
        pipeline.stop()


def test_lag_grows_while_a_frozen_standby_holds_the_walsender_back(make_pipeline):
    with PostgreSQL(18) as primary, primary.standby() as standby, standby.connect() as watcher:
        pipeline = make_pipeline(primary)
        pipeline.both(T)
        receiver = psutil.Process(pipeline.until(lambda: watcher.execute("TABLE pg_stat_wal_receiver").fetchone())[0])
        pipeline.source.admin(
            f"ALTER SYSTEM SET synchronized_standby_slots = 'standby_{standby.port}'", "SELECT pg_reload_conf()"
        )
        pipeline.start()
        receiver.suspend()
        try:
            pipeline.source("INSERT INTO t VALUES (1)")
            pipeline.until(
                lambda: pipeline.status().get("lagSeconds", 0) >= GROWN,
                explain=lambda: f"the lag is {pipeline.status().get('lagSeconds')}",
            )
            assert pipeline.target("TABLE t") == []
        finally:
            receiver.resume()
        await_caught_up(pipeline)
        pipeline.stop()


def test_a_target_is_not_in_sync_while_its_applier_is_aborted_on_a_row(pipeline):
    pipeline.both(T)
    pipeline.target("ALTER TABLE t ADD CONSTRAINT small CHECK (id < 100)")
    pipeline.start()
    pipeline.source("INSERT INTO t VALUES (101)")
    pipeline.await_error("ConstraintViolation")
    pipeline.await_sync("False", may_abort=True)
    await_lag_unknown_or_grown(pipeline, "Aborted")

    pipeline.target("ALTER TABLE t DROP CONSTRAINT small")
    pipeline.cli("resume")
    await_caught_up(pipeline)
    pipeline.await_sync("True")
