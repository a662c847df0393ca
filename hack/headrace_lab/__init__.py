"""Real servers for tests, demos and benchmarks.

`hack/lab -- COMMAND` starts two PostgreSQL servers and a Kafka broker; inside COMMAND, `current_lab()` controls them.
A test that would disturb its neighbours starts servers of its own, each of which is a context manager.
"""

from headrace_lab.certificates import Authority
from headrace_lab.errors import LabError
from headrace_lab.kafka import Kafka
from headrace_lab.lab import Lab, current_lab
from headrace_lab.pgbouncer import PgBouncer
from headrace_lab.postgres import PostgreSQL
from headrace_lab.proxy import Proxy
from headrace_lab.tools import tool
from headrace_lab.waiting import wait_until

__all__ = [
    "Authority",
    "Kafka",
    "Lab",
    "LabError",
    "PgBouncer",
    "PostgreSQL",
    "Proxy",
    "current_lab",
    "tool",
    "wait_until",
]
