"""Copies, resyncs and the audit beside a live stream."""

from dataclasses import replace

from headrace_bench.core_workloads import COPY, PINGS
from headrace_bench.verify_workloads import VERIFY

JOIN = replace(
    COPY,
    name="join",
    summary="other tables' lag while 20M rows join, at 500 transactions a second and with a writer left open",
    setup=f"{COPY.setup}; {PINGS}; CREATE TABLE bystander (id int PRIMARY KEY); CREATE SCHEMA aside",
    rows=20_000_000,
    transactions=10_000_000,
    method="join",
    peers=(),
)
COPYING = (
    JOIN,
    replace(JOIN, name="join-killed", summary="the same, while each module is killed five times", method="kill"),
    replace(VERIFY[0], name="resync", summary="a resync of 10M rows, of which 10 differ", method="resync"),
    replace(
        COPY,
        name="throttle",
        summary="the first copy of 2M rows at no more than 8 MiB a second",
        rows=2_000_000,
        method="throttle",
        settings={"copy": {"maxBytesPerSecond": "8Mi"}},
        peers=(),
    ),
    replace(
        COPY,
        name="audit",
        summary="the busier side while 10M rows are audited",
        method="audit",
        settings={"audit": {"every": "1s"}},
        peers=(),
    ),
)
