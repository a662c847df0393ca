"""A seeded differential fuzzer, which knows Headrace only by its command, its status file and the databases.

A seed becomes a `script` with no server: `rounds` puts it together from `schemas`, `mappings`, `transactions`, `ddl`
and `tampering`. The `runner` plays it on a `graph`, and ends each round with a `checkpoint`, where the `judge` has the
last word. `shrinking` cuts a failing script down.

To cover a new feature, add to column_types.TYPES, transactions.WRITES, ddl.CHANGES, tampering.TAMPERINGS or
rounds.ROUNDS. A script must stay fair when any of its rounds, steps or statements is left out.
"""
