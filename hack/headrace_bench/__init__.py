"""Benchmarks of Headrace, beside a native subscription and Debezium. Run them with `make bench`.

Draining a backlog
    Every contender has its own slot on one source database and its own copy of the target. All are started, and a
    small backlog warms them up. For each run they are held still with SIGSTOP, walsenders included, while one backlog
    is written, and then a marker row. Each in turn is let go, and is timed until the marker shows on its target. So
    no start-up is timed, nothing is decoded early, and all drain the same WAL. Each target is analyzed and
    checkpointed before its turn. Headrace reconnects if it is held for over a minute; such a run counts as failed.

First copy
    Timed from the moment that the contender's slot appears on the source, which both make just before they copy,
    until the last row shows on the target.

Latency
    pgbench inserts rows at 1,000 transactions a second, each stamped with the time, and the target is polled every
    2 ms. The figure includes the source's commit and the wait for the next poll.

Verify
    Both sides are loaded alike, and a few rows of the target are damaged before each run. `headrace verify --repair` is
    timed from its start to its end.

Copying
    A table joins by being moved into the graph's schema. Meanwhile each of 500 transactions a second inserts a stamped
    row into another table and updates a row of this one. The lag is taken as for latency, until the copy has ended.
    What went through Kafka is counted by reading the topic afterwards, before compression. The audit's share is that of
    the samples of pg_stat_activity in which a connection of Headrace is not idle, the walsender aside.

Growth
    Headrace alone runs a workload at its size and at ten times that. The figure is the ratio of the CPU seconds that
    its modules and their backends take: about 10 where cost is linear, and 1 where size should not matter. A backlog
    is one transaction, drained as above. Idle tables are measured for 10 s at a time, after 10 s to settle.

After every run each table's row count and digest are compared with the source's, and recorded conflicts are counted.
CPU and memory are sampled ten times a second; a backend's memory includes the shared buffers that it touched.

Headrace has default settings. The subscription uses binary transfer. Debezium has larger batches and queues, and
compression. Where its JDBC sink cannot be fetched, only its capture into Kafka is timed and counted, under a name that
says so; the whole pipeline cannot be faster than that. PostgreSQL's durability settings are its defaults.
"""
