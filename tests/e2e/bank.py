"""pgbench as the application: it writes to the source, and an auditor reads each target all the while."""

import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from headrace_lab import wait_until

SCALE = 10
# One statement, and so one snapshot. Every pgbench transaction adds the same amount to each of the four.
_TOTALS = """
    SELECT (SELECT coalesce(sum(abalance), 0) FROM pgbench_accounts),
           (SELECT coalesce(sum(tbalance), 0) FROM pgbench_tellers),
           (SELECT coalesce(sum(bbalance), 0) FROM pgbench_branches),
           (SELECT coalesce(sum(delta), 0) FROM pgbench_history)
"""
# The auditor reads a million rows each time, and must leave the pods some of the machine.
_AUDIT_PAUSE_SECONDS = 0.5


def open_bank(graph):
    graph.spec["source"]["tables"] += [{"name": "public.pgbench_history", "insertOnly": True}]
    for database in graph.databases:
        steps = "dtGp" if database is graph.source else "dtp"
        command = ["pgbench", "--initialize", f"--init-steps={steps}", f"--scale={SCALE}", _as_owner(database)]
        subprocess.run(command, check=True, capture_output=True)


def transactions(database):
    return database.admin("SELECT count(*) FROM pgbench_history")[0][0]


def wait_flowing(graph):
    """Returns once each target has a transaction that the source commits after this call."""
    so_far = transactions(graph.source)
    graph.wait_for(
        lambda status: status["state"] == "Healthy" and all(transactions(it) > so_far for it in graph.targets.values())
    )


@contextmanager
def under_load(graph):
    """pgbench writes from before the block to its end. Gives a list for each target, filled with the totals seen."""
    done, seen = threading.Event(), {target: [] for target in graph.targets}

    def audit(target):
        with graph.targets[target].connect() as connection:
            connection.execute("SET max_parallel_workers_per_gather = 0; SET jit = off")
            while not done.wait(_AUDIT_PAUSE_SECONDS):
                seen[target].append(connection.execute(_TOTALS).fetchone())

    with ThreadPoolExecutor() as pool:
        audits = [pool.submit(audit, target) for target in seen]
        try:
            with _writing(graph.source):
                yield seen
            total = transactions(graph.source)
            graph.wait_for(lambda _: all(transactions(it) >= total for it in graph.targets.values()))
            wait_until(lambda: all(totals[-1:] == graph.source(_TOTALS) for totals in seen.values()), "a last audit")
        finally:
            done.set()
        for it in audits:
            it.result()


@contextmanager
def _writing(source):
    before = transactions(source)
    command = ["pgbench", "--no-vacuum", "--client=2", "--rate=100", "--time=3600", _as_owner(source)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as pgbench:
        try:
            wait_until(lambda: transactions(source) > before, "pgbench to write")
            yield
            assert pgbench.poll() is None, "pgbench could not go on writing to the source"
        finally:
            pgbench.send_signal(signal.SIGTERM)
    sessions = "SELECT FROM pg_stat_activity WHERE application_name = 'pgbench' AND datname = current_database()"
    wait_until(lambda: not source.admin(sessions), "pgbench's last transaction to end")


def _as_owner(database):
    return f"{database.superuser_uri}?options=-crole%3D{database.owner}"
