"""Setting the lab's servers up for measuring, and describing them for the record."""

import os
import platform
from collections.abc import Mapping
from pathlib import Path

import psutil

from headrace_lab import Lab
from headrace_lab.broker import KAFKA_VERSION

POSTGRES_SETTINGS = {
    "shared_buffers": "512MB",
    # Checkpoints and vacuums run between drains, so that none lands in one contender's time.
    "max_wal_size": "32GB",
    "checkpoint_timeout": "1h",
    "autovacuum": "off",
    # A contender that is held still must not be taken for dead.
    "wal_sender_timeout": "30min",
    "wal_receiver_timeout": "30min",
    "wal_retrieve_retry_interval": "100ms",
}
# The lab's own broker flags give up the optimizing compiler to start sooner.
BROKER_OPTIONS = ("-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20")


def tune(lab: Lab, further_settings: Mapping[str, str]) -> None:
    for database in (lab.source, lab.target):
        database.settings |= {**POSTGRES_SETTINGS, **further_settings}
    for broker in lab.kafka.brokers:
        broker.jvm_options = BROKER_OPTIONS
    for server in (lab.source, lab.target, lab.kafka):
        server.stop()
    lab.start()


def describe(lab: Lab) -> dict[str, object]:
    with lab.target.connect() as connection:
        settings = connection.execute(
            "SELECT name, setting FROM pg_settings"
            " WHERE name IN ('server_version', 'fsync', 'synchronous_commit', 'max_locks_per_transaction')"
        )
        postgres = {name: value for name, value in settings}  # noqa: C416 - rows are not typed as pairs
    return {
        "processor": _processor(),
        "cores": os.cpu_count(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "python": platform.python_version(),
        "postgresql": postgres | POSTGRES_SETTINGS,
        "kafka": KAFKA_VERSION,
    }


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    return next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine())
