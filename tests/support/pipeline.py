"""A graph under `headrace run`, driven the way that a user drives it."""

import json
import os
import signal
import subprocess
import time
import uuid
from collections import Counter
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection

import psutil
import psycopg
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support import manifests
from tests.support.databases import Database
from tests.support.topics import read_topic

CONFLICTS = 'grdl."$CONFLICT_RESOLUTION_TX$"'
PATIENCE = int(os.environ.get("TEST_PATIENCE", "120"))
EDGES = ("source-capture", "capture-queue", "queue-applier", "applier-target")


class Pipeline:
    """Edit `spec`, `handlers` and `secrets`, then call `start`, or `apply` while it runs."""

    def __init__(self, folder, source_server, target_server, kafka, source_options="", target_options=""):
        self.name = f"g{uuid.uuid4().hex[:10]}"
        self.topic = f"default.{self.name}"
        self.folder, self.kafka = folder / self.name, kafka
        self.folder.mkdir()
        self.source = Database(source_server, "source", source_options)
        self.target = Database(target_server, "target", target_options)
        self.spec = manifests.graph(queue={"bootstrapServers": kafka.address})["spec"]
        self.secrets = {"source": {"uri": self.source.uri}, "target": {"uri": self.target.uri}}
        self.handlers = {}
        self.manifest, self.log_file = self.folder / "graph.yaml", self.folder / "run.log"
        self._process = None

    def both(self, *statements):
        self.source(*statements)
        self.target(*statements)

    def handle(self, name, **spec):
        """By default a CONSTRAINT_VIOLATION on applier-target, with CONTINUE."""
        self.handlers[name] = spec

    def retry_quickly(self):
        for edge in EDGES:
            retry = {"attempts": 600, "intervalSeconds": 1}
            self.handle(f"retry-{edge}", edge=edge, type="CONNECTION_ERROR", action="RETRY", retry=retry)

    def write_manifest(self):
        documents = [
            manifests.graph(self.name) | {"spec": self.spec},
            *(manifests.handler(name, graph=self.name, **spec) for name, spec in self.handlers.items()),
            *(manifests.secret(name, **data) for name, data in self.secrets.items()),
        ]
        draft = self.folder / "draft"
        draft.write_text(yaml.safe_dump_all(documents))
        draft.replace(self.manifest)

    def start(self, *, grant=True, wait=True, environment=None):
        if grant:
            makes_full = self.spec["source"].get("keylessTables") == "SetReplicaIdentityFull"
            self.source.grant(**{"identity_full": "on"} if makes_full else {})
            self.target.grant()
        self.write_manifest()
        (self.folder / "status.json").unlink(missing_ok=True)
        with self.log_file.open("ab") as log:
            command = ["headrace", "run", "-f", self.manifest, "--status", self.folder / "status.json"]
            self._process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        return self.await_state("Healthy") if wait else None

    def apply(self):
        """Returns once the run has taken up the edit, which must be one of the graph or its handlers."""
        generation = self.status()["observedGeneration"]
        self.write_manifest()
        self.await_status(lambda status: status["observedGeneration"] > generation)

    def stop(self):
        if self._process:
            with suppress(psutil.NoSuchProcess):
                for child in psutil.Process(self._process.pid).children(recursive=True):
                    child.send_signal(signal.SIGCONT)
            self._process.terminate()
            self._process.wait(30)
            self._process = None

    def close(self):
        self.stop()
        for database in (self.source, self.target):
            # A test's own server may be gone already.
            if database.server.directory.exists():
                database.drop()

    def cli(self, *words, expect=0):
        done = subprocess.run(
            ["headrace", *words, "-f", self.manifest], capture_output=True, text=True, timeout=PATIENCE
        )
        assert done.returncode == expect, f"{done.stdout}{done.stderr}\n{self.log()[-3000:]}"
        return done.stdout + done.stderr

    def cli_json(self, *words, expect=0):
        """What the command prints with -o json; a hint for people may follow it."""
        return json.JSONDecoder().raw_decode(self.cli(*words, "-o", "json", expect=expect))[0]

    @contextmanager
    def running(self, *words):
        """Runs a command beside the block. Yields its process, for `outcome`."""
        command = ["headrace", *words, "-f", self.manifest]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
            try:
                yield process
            finally:
                process.kill()

    def outcome(self, process):
        """The exit status, and what was printed."""
        printed, _ = process.communicate(timeout=PATIENCE)
        return process.returncode, printed

    def module_file(self, module, name):
        return self.folder / ".headrace" / f"default.{self.name}" / module.replace("/", "-") / name

    def process(self, module):
        """Of "capture" or "applier/copy"."""

        def running():
            with suppress(OSError, psutil.Error):
                process = psutil.Process(json.loads(self.module_file(module, "endpoint.json").read_text())["pid"])
                return process if process.status() != psutil.STATUS_ZOMBIE else None

        return self.until(running)

    def kill(self, module):
        """kill -9; the run starts it again."""
        process = self.process(module)
        process.kill()
        self.until(lambda: not process.is_running())

    @contextmanager
    def one_batch(self):
        """Whatever the block writes has reached Kafka before the applier reads any of it."""
        applier = self.process("applier/copy")
        applier.suspend()
        try:
            yield
            self.await_captured()
        finally:
            applier.resume()

    @contextmanager
    def stopped(self):
        """Neither module sees what the block does until it is all done."""
        self.stop()
        yield
        self.start(grant=False, wait=False)

    @contextmanager
    def applier_suspended(self):
        """Capture sees what the block does as it happens, and the applier once it is all in Kafka."""
        self.spec["targets"][0]["suspend"] = True
        self.apply()
        self.await_status(lambda it: manifests.states(it)["applier/copy"] == "Suspended")
        yield
        self.await_captured()
        del self.spec["targets"][0]["suspend"]
        self.apply()

    def await_catalogs_read(self):
        """A barrier: a new table is copied only after both modules have looked at their catalogs."""
        name = f"barrier_{uuid.uuid4().hex[:8]}"
        self.target(f"CREATE TABLE {name} (id int PRIMARY KEY)")
        self.source(f"CREATE TABLE {name} (id int PRIMARY KEY); INSERT INTO {name} VALUES (1)")
        self.await_rows(f"TABLE {name}", [(1,)])

    def await_fresh_status(self):
        """The same barrier, which the status passes too: it names the table while the target lacks it."""
        name = f"barrier_{uuid.uuid4().hex[:8]}"
        self.source(f"CREATE TABLE {name} (id int PRIMARY KEY); INSERT INTO {name} VALUES (1)")
        self.await_sync("False", name)
        self.target(f"CREATE TABLE {name} (id int PRIMARY KEY)")
        self.await_rows(f"TABLE {name}", [(1,)])
        return self.await_status(lambda it: it["state"] == "Healthy" and name not in str(it), may_abort=False)

    def await_captured(self):
        [(lsn,)] = self.source.admin("SELECT pg_logical_emit_message(true, 'test', '')")
        self.source.admin("SET synchronous_commit = on", "SELECT pg_current_xact_id()")
        ours = "FROM pg_replication_slots WHERE database = current_database()"
        confirmed = f"SELECT bool_or(confirmed_flush_lsn > '{lsn}') {ours}"
        self.until(lambda: self.source.admin(confirmed)[0][0])

    def log(self):
        return self.log_file.read_text() if self.log_file.exists() else ""

    def status(self):
        with suppress(FileNotFoundError):
            return json.loads((self.folder / "status.json").read_text())
        return {}

    def errors(self):
        """By edge."""
        return {edge["name"]: edge["error"] for edge in self.status().get("edges", ()) if "error" in edge}

    def in_sync(self):
        """The InSync condition."""
        return manifests.conditions(self.status()).get("InSync", {})

    def metric(self, name, module="applier/copy", **labels):
        """The sum of the samples that have these labels."""
        port = json.loads(self.module_file(module, "endpoint.json").read_text())["metricsPort"]
        with closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
            connection.request("GET", "/metrics")
            families = text_string_to_metric_families(connection.getresponse().read().decode())
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def copied_rows(self):
        """How many rows of each table capture has ever sent as copies, the barriers' tables aside."""
        changes = map(json.loads, self.cli("tail", "--from-beginning", "--no-follow").splitlines())
        return Counter(it["table"] for it in changes if it["operation"] == "COPY" and "barrier_" not in it["table"])

    def until(self, condition, *, may_abort=True, explain=lambda: ""):
        began = working_at = time.monotonic()
        while not (result := condition()):
            now = time.monotonic()
            if may_abort or self.status().get("state") != "Aborted":
                working_at = now
            # Status still shows an abort for a moment after the command that ended it.
            if now - working_at > PATIENCE / 4 or now - began > PATIENCE:
                raise AssertionError(f"{explain()}\n{self.status().get('message')}\n{self.log()[-4000:]}")
            time.sleep(0.05)
        return result

    def await_status(self, predicate, *, may_abort=True):
        status = self.until(lambda: (it := self.status()) and predicate(it) and it, may_abort=may_abort)
        manifests.assert_condition_rules(status)
        return status

    def await_state(self, state):
        return self.await_status(lambda status: status["state"] == state, may_abort=state != "Healthy")

    def await_error(self, reason):
        return self.until(
            lambda: next((it for it in self.errors().values() if it["reason"] == reason), None), explain=self.errors
        )

    def await_in_sync(self, wanted=True):
        return self.await_status(lambda it: manifests.conditions(it).get("InSync", {}).get("status") == str(wanted))

    def await_sync(self, wanted, *words, may_abort=False):
        """Waits until InSync has this status and all these words in its message, and returns it."""

        def matching():
            found = self.in_sync()
            return found.get("status") == wanted and all(it in found["message"] for it in words) and found

        return self.until(matching, may_abort=may_abort, explain=lambda: f"{self.in_sync()} is not {wanted} {words}")

    def await_found_to_differ(self, table):
        """By the comparison that follows when a table is unproved."""
        self.await_sync("False", table, "a comparison found", "headrace verify")

    def await_abort(self, *words):
        """Waits until a module has aborted with all these words in its error's message, and returns the error."""

        def matching():
            status = self.status()
            errors = (edge["error"] for edge in status.get("edges", ()) if "error" in edge)
            found = next((it for it in errors if all(word in it["message"] for word in words)), None)
            return status.get("state") == "Aborted" and found

        return self.until(matching, explain=lambda: f"no abort with {words} in {self.errors()}")

    def await_rows(self, query, expected):
        """On the target."""

        def rows():
            with suppress(psycopg.OperationalError):
                return self.target.admin(query)

        self.until(lambda: rows() == expected, may_abort=False, explain=lambda: f"{rows()} != {expected}")

    def await_equal(self, *names):
        """The source must be at rest. With no names, every table is compared."""
        tables = [("public", name) for name in names] or self.source.tables()
        wanted = self.source.digests(tables)
        self.until(
            lambda: self.target.digests(tables) == wanted,
            may_abort=False,
            explain=lambda: f"{self.target.digests(tables)} != {wanted}",
        )

    def conflicts(self, columns="table_name, opcode, error_code, error_handle_action"):
        return self.target.admin(f"SELECT {columns} FROM {CONFLICTS} ORDER BY gradely_id, change_vector_seq")

    def records(self, suffix="-error"):
        """Every Kafka record of one of the graph's topics."""
        return read_topic(self.kafka, self.topic + suffix)
