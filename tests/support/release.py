"""The released commit, installed beside this one, and what it stored."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from headrace_lab.places import CHECKOUT
from tests.support import manifests

RELEASE = "9f3b892"
FIXTURES = Path(__file__).parent / "format_1"
TABLES = """
    CREATE TABLE people (id int PRIMARY KEY, name text, nickname text);
    CREATE TABLE orders (id int PRIMARY KEY, amount int) PARTITION BY RANGE (id);
    CREATE TABLE orders_low PARTITION OF orders FOR VALUES FROM (0) TO (1000)
"""
ROWS = "SELECT id, name, nickname FROM people UNION ALL SELECT id, amount::text, NULL FROM orders ORDER BY 1"
AFTER_BACKLOG = [(1, "ONE!", "ONE"), (3, "THREE", "THREE"), (101, "11", None), (103, "30", None)]


class Release(NamedTuple):
    grants: Path
    environment: dict


def is_in_history():
    return not subprocess.run(["git", "cat-file", "-e", RELEASE], cwd=CHECKOUT, capture_output=True).returncode


def install(folder):
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=CHECKOUT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    installed = folder / "installed"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", installed, folder], check=True
    )
    return Release(folder / "sql", os.environ | {"PYTHONPATH": str(installed)})


def store(pipeline, release):
    """Leaves a stopped graph with a formula on each side, a conflict record, and a backlog in Kafka."""
    pipeline.both(TABLES)
    pipeline.target("ALTER TABLE orders ADD CONSTRAINT small CHECK (amount < 100)")
    pipeline.source("INSERT INTO people VALUES (1, 'one'), (2, 'two')", "INSERT INTO orders VALUES (101, 10)")
    formulas = {"name": "upper(value)"}, {"nickname": "left(row.name, 5 if row.id > 1 else 3)"}
    for side, columns in zip((pipeline.spec["source"], pipeline.spec["targets"][0]), formulas, strict=True):
        side["mappings"] = [{"table": "people", "columns": [{"name": it, "formula": columns[it]} for it in columns]}]
    pipeline.handle("skip")
    pipeline.source.grant(release.grants)
    pipeline.target.grant(release.grants)
    pipeline.target(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {pipeline.target.role}")
    pipeline.start(grant=False, environment=release.environment)
    pipeline.source("INSERT INTO orders VALUES (102, 200)")
    pipeline.until(pipeline.conflicts)

    pipeline.spec["targets"][0]["suspend"] = True
    pipeline.apply()
    pipeline.await_status(lambda it: manifests.states(it)["applier/copy"] == "Suspended")
    pipeline.source(
        "INSERT INTO people VALUES (3, 'three'); UPDATE people SET name = 'one!' WHERE id = 1",
        "DELETE FROM people WHERE id = 2",
        "INSERT INTO orders VALUES (103, 30); UPDATE orders SET amount = 11 WHERE id = 101",
    )
    pipeline.await_captured()
    pipeline.stop()
    del pipeline.spec["targets"][0]["suspend"]


@contextmanager
def module_by_itself(pipeline, name, environment=None):
    """Runs one module from the files that it left, as its pod would whatever release the other pod has."""
    config, secrets = pipeline.module_file(name, "config.json"), pipeline.folder / "secrets"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"suspended": False}))
    for secret, data in pipeline.secrets.items():
        (secrets / secret).mkdir(parents=True, exist_ok=True)
        (secrets / secret / "uri").write_text(data["uri"])
    files = {"config": config, "secrets": secrets}
    files |= {f"{it}-file": pipeline.module_file(name, f"{it}.json") for it in ("state", "endpoint")}
    command = [sys.executable, "-P", "-m", "headrace", "module", *(f"--{flag}={path}" for flag, path in files.items())]
    with pipeline.log_file.open("ab") as log, subprocess.Popen(command, stderr=log, env=environment) as process:
        try:
            yield
        finally:
            process.kill()
