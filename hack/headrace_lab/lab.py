"""The three servers of a run, and how the command's processes find them."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from headrace_lab.errors import LabError
from headrace_lab.kafka import Kafka
from headrace_lab.postgres import PostgreSQL

# The servers' objects hold no process handles, so a copy in another process controls them just as well.
MANIFEST = "lab.pickle"


@dataclass(frozen=True)
class Lab:
    source: PostgreSQL
    target: PostgreSQL
    kafka: Kafka

    def start(self) -> None:
        """Start whichever servers are down."""
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda server: server.start(), (self.kafka, self.source, self.target)))

    def publish(self, run_directory: Path) -> None:
        (run_directory / MANIFEST).touch(mode=0o600)
        (run_directory / MANIFEST).write_bytes(pickle.dumps(self))
        os.environ.update(LAB_SOURCE=self.source.uri, LAB_TARGET=self.target.uri, LAB_KAFKA=self.kafka.address)


def current_lab() -> Lab:
    """The lab in which this process runs."""
    try:
        lab: Lab = pickle.loads((Path(os.environ["LAB_DIR"]) / MANIFEST).read_bytes())
    except (KeyError, FileNotFoundError):
        raise LabError("no servers are running; run this as `hack/lab -- COMMAND`") from None
    return lab
