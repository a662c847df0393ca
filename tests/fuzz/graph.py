"""A pipeline that is watched all the while, and that leaves nothing on the servers."""

import copy
import json
import subprocess
import time
from contextlib import suppress

import psutil
from confluent_kafka import KafkaException

from tests.fuzz.script import Failure
from tests.support import manifests
from tests.support.pipeline import PATIENCE, Pipeline

# Each module looks at its catalog only now and then, so status may be behind for a while. In seconds.
STALENESS = 15
MODULES = {"capture": "capture", "applier": "applier/copy"}
_BUGS = ("InternalError", "UnexpectedError")


class Graph(Pipeline):
    def __init__(self, folder, lab):
        super().__init__(folder, lab.source, lab.target, lab.kafka)
        # Granting for a second schema would print a notice.
        self.source.admin(f"ALTER ROLE postgres IN DATABASE {self.source.name} SET client_min_messages = warning")
        self.sessions = {"source": self.source.connect(), "target": self.target.connect()}
        self._observers = {"source": lab.source.connect(), "target": lab.target.connect()}
        for session in self.sessions.values():
            session.prepare_threshold = None
            session.execute(f"SET statement_timeout = '{PATIENCE}s'")
        self.both("CREATE TABLE marker (id int PRIMARY KEY)")
        self.source("CREATE SCHEMA private; CREATE TABLE private.unpublished (id int)")
        self.mappings = []
        self.environment = None
        self.may_abort = False
        self.resumes_left = 0
        self.put_off = None
        """A failure that need not end the script, and so should not hide a later one."""
        self._resumed_at = float("-inf")
        self._marker = 0
        self._frozen, self._commands = [], []

    def start(self, **how):
        return super().start(environment=self.environment, **how)

    def declare(self, wanted):
        if "table" in wanted:
            self.spec["source"]["tables"].append(wanted["table"])
        if "skipViolations" in wanted:
            self.handle("skip", tables=[wanted["skipViolations"]])
        for module, part in (("capture", self.spec["source"]), ("applier", self.spec["targets"][0])):
            if module in wanted:
                self.mappings.append(copy.deepcopy(wanted[module]))
                part.setdefault("mappings", []).append(self.mappings[-1])

    def in_sync(self, status=None):
        return manifests.conditions(status or self.status()).get("InSync", {"status": "Unknown", "message": ""})

    def summary(self):
        status = self.status()
        in_sync = self.in_sync(status)
        return f"{status.get('state')}: {status.get('message')}\nInSync {in_sync['status']}: {in_sync['message']}"

    def holds_within(self, seconds, condition, pause=0.1):
        deadline = time.monotonic() + seconds
        while True:
            self._watch()
            if condition():
                return True
            if time.monotonic() > deadline:
                return False
            time.sleep(pause)

    def wait(self, what, condition, pause=0.1):
        if not self.holds_within(PATIENCE, condition, pause):
            raise Failure("hang", f"waited {PATIENCE} s for {what}")

    def _watch(self):
        if self._process and self._process.poll() is not None:
            raise Failure("crash", f"headrace run ended with {self._process.returncode}")
        status = self.status()
        if not self._process or status.get("state") != "Aborted":
            return
        if self.in_sync(status)["status"] == "True":
            self.put_off = Failure("in sync while aborted", status["message"])
        errors = [edge["error"] for edge in status["edges"] if "error" in edge]
        is_bug = any(it["reason"] in _BUGS for it in errors)
        # Status still shows an abort for a moment after the command that ended it.
        if not is_bug and (self.may_abort or time.monotonic() < self._resumed_at + STALENESS):
            return
        if is_bug or not self.resumes_left:
            causes = [word for it in errors for word in (it["reason"], it.get("sqlState")) if word]
            raise Failure(" ".join(["abort", *causes]), "; ".join(it["message"] for it in errors))
        self.resumes_left -= 1
        self.command("resume")
        self._resumed_at = time.monotonic()

    def start_and_await(self, *states):
        def is_refused():
            status = self.status()
            return status.get("state") == "Pending" and "Stalled" in manifests.conditions(status)

        self.start(wait=False)
        self.wait("the first copy", lambda: self.status().get("state") in states or is_refused(), pause=0.02)
        if not self.holds_within(STALENESS, lambda: not is_refused()):
            raise Failure("refused", self.status()["message"])

    def suspend(self, is_suspended):
        """The applier."""
        if self.spec["targets"][0].get("suspend", False) != is_suspended:
            self.spec["targets"][0]["suspend"] = is_suspended
            self.apply()
            states = ("Suspended",) if is_suspended else ("Copying", "Healthy")
            self.wait("the applier", lambda: manifests.states(self.status())[MODULES["applier"]] in states, pause=0.02)

    def await_quiet(self, *, mark=True):
        """Until all that the source has committed is on the target, or the graph has aborted where it may."""

        def is_quiet():
            state = self.status().get("state", "Pending")
            if state == "Aborted":
                return self.may_abort
            arrived = f"SELECT FROM marker WHERE id = {self._marker}"
            return state not in ("Pending", "Copying") and self.sessions["target"].execute(arrived).rowcount

        if mark:
            self._marker += 1
            self.sessions["source"].execute(f"INSERT INTO marker VALUES ({self._marker})")
        self.wait("the marker to reach the target", is_quiet)

    def await_in_kafka(self):
        source = self._observers["source"]
        [(lsn,)] = self.sessions["source"].execute("SELECT pg_logical_emit_message(true, 'fuzz', '')")
        confirmed = (
            "SELECT FROM pg_replication_slots WHERE database = %s AND NOT temporary AND confirmed_flush_lsn > %s"
        )
        self.wait("capture to catch up", lambda: source.execute(confirmed, [self.source.name, lsn]).rowcount)

    def freeze(self, module):
        """At a moment when it holds no lock on a table, for which DDL would wait for ever."""
        database = self.source if module == "capture" else self.target
        process = self.process(MODULES[module])
        busy = "SELECT FROM pg_stat_activity WHERE usename = %s AND backend_type = 'client backend' AND state <> 'idle'"

        def is_caught_idle():
            process.suspend()
            self.until(lambda: process.status() == psutil.STATUS_STOPPED)
            if self._observers[database.side].execute(busy, [database.role]).rowcount:
                process.resume()
                return False
            return True

        self.wait(f"{module} to be idle", is_caught_idle)
        self._frozen.append(process)

    def thaw(self):
        while self._frozen:
            self._frozen.pop().resume()

    def start_command(self, *words):
        command = ["headrace", *words, "-f", self.manifest]
        self._commands.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        return self._commands[-1]

    def finish_command(self, process):
        """Its exit status, output and errors."""
        try:
            output, errors = process.communicate(timeout=PATIENCE)
        except subprocess.TimeoutExpired:
            raise Failure("hang", f"headrace {process.args[1]} did not end in {PATIENCE} s") from None
        if "Traceback" in errors:
            raise Failure("crash", errors)
        return process.returncode, output, errors

    def command(self, *words):
        return self.finish_command(self.start_command(*words))

    def finish_verify(self, process):
        """Its exit status, its results if it gave any, and its errors."""
        code, output, errors = self.finish_command(process)
        return code, json.JSONDecoder().raw_decode(output)[0] if output.startswith("[") else [], errors

    def close(self):
        for process in self._commands:
            with process:
                process.kill()
        for session in self.sessions.values():
            session.close()
        super().close()
        for database in (self.source, self.target):
            with self._observers[database.side] as admin:
                # As for a grant: two sessions cannot change the rights on a parameter at once.
                admin.execute("SELECT pg_advisory_lock(1)")
                admin.execute(f"DROP OWNED BY {database.role}; DROP ROLE {database.role}, {database.owner}")
        client = self.kafka.admin_client()
        topics = [it for it in client.list_topics(timeout=30).topics if it.startswith(self.topic)]
        for deletion in client.delete_topics(topics).values() if topics else ():
            with suppress(KafkaException):
                deletion.result()
