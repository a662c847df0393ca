"""Real servers for tests, demos and benchmarks.

`hack/lab -- COMMAND` starts two PostgreSQL servers and a Kafka broker; inside COMMAND, `current_lab()` controls them.
A test that would disturb its neighbours starts servers of its own, each of which is a context manager.
"""

from headrace_lab.errors import LabError
from headrace_lab.kafka import Kafka
from headrace_lab.lab import Lab, current_lab
from headrace_lab.postgres import PostgreSQL
from headrace_lab.waiting import wait_until

__all__ = ["Kafka", "Lab", "LabError", "PostgreSQL", "current_lab", "wait_until"]
