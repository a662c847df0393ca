"""It takes gigabytes of the source's memory, so only hack/sizes runs it."""


def test_a_row_past_the_limit_aborts_with_its_cure_and_a_resync_goes_on(pipeline):
    pipeline.both("CREATE TABLE t (id int PRIMARY KEY, v bytea)")
    pipeline.start()
    pipeline.source("INSERT INTO t VALUES (1, repeat(repeat('x', 1000), 550000)::bytea)")
    assert "1 GB" in pipeline.await_error("RowTooLarge")["message"]
    pipeline.source("UPDATE t SET v = 'small'")
    pipeline.cli("resync", "--yes")
    pipeline.await_status(lambda it: it["state"] == "Healthy")
    pipeline.await_equal()
