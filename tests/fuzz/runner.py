"""Plays a script on real servers."""

import json
import re
import subprocess
import time
from dataclasses import dataclass, field

import psycopg

from tests.fuzz.checkpoint import Checkpoint
from tests.fuzz.graph import MODULES, Graph
from tests.fuzz.judge import Judge
from tests.fuzz.mappings import CLEAR
from tests.fuzz.script import Failure
from tests.support.pipeline import PATIENCE
from tests.support.ranges import SMALL_RANGES, accusations
from tests.support.traps import lay_traps

_KEEP_BOTH_EQUAL = {"write", "kill", "resync", "start_verify", "suspend", "resume"}


@dataclass
class Outcome:
    failure: Failure | None = None
    status: str = ""
    log: str = ""
    rounds: int = 0
    """How many were begun."""
    statements: int = 0
    refused: int = 0
    """The statements of the transactions that PostgreSQL refused."""
    refusals: list[str] = field(default_factory=list)
    seconds: float = 0

    def report(self):
        return f"{self.failure.kind}, in round {self.rounds}\n{self.failure.detail}\n{self.status}"


def play(script, lab, folder):
    outcome, began, graph = Outcome(), time.monotonic(), Graph(folder, lab)
    try:
        try:
            Runner(graph, outcome).play(script)
        except psycopg.errors.QueryCanceled as error:
            raise Failure("hang", f"a statement of the script's own was held up: {error}") from error
    except Failure as failure:
        outcome.failure, outcome.status, outcome.log = failure, graph.summary(), graph.log()
    finally:
        graph.close()
    outcome.seconds = time.monotonic() - began
    return outcome


class Runner:
    """The methods from `write` on are the steps."""

    def __init__(self, graph, outcome):
        self._graph, self._outcome = graph, outcome
        self._is_live = self._has_masked = False
        self._checkpoint = None
        self._endings = []
        """What the round's steps have left to be done before its checkpoint."""
        self._edited, self._dump, self._probes = False, None, 0

    def play(self, script):
        graph, awaits_copy = self._graph, True
        for step in script.setup:
            if step.do == "write_during_copy":
                awaits_copy = False
            elif step.do == "lay_traps":
                lay_traps(graph.target)
            elif step.do == "small_ranges":
                graph.environment = SMALL_RANGES
            elif step.do == "audit":
                graph.spec["audit"] = step.manifest
            elif self.both(step):
                graph.declare(step.manifest)
        self._checkpoint = Checkpoint(graph, Judge(*graph.sessions.values(), graph.mappings))
        graph.start_and_await(*["Copying"] * (not awaits_copy), "Healthy")
        if awaits_copy:
            self._checkpoint.settle()
        for round_ in script.rounds:
            self._outcome.rounds += 1
            accused_before = len(accusations(graph))
            self._hold(round_.backlog)
            for step in round_.steps:
                getattr(self, step.do)(step)
            self._release(round_.backlog)
            while self._endings:
                self._endings.pop()()
            self._checkpoint.settle(verify=round_.verify, mend=round_.mend, edited=self._edited)
            if {it.do for it in round_.steps} <= _KEEP_BOTH_EQUAL and (accused := accusations(graph)[accused_before:]):
                raise Failure("a sound target is accused", accused[0])
            if self._has_masked and CLEAR in self._target_tool("pg_dump", "--data-only").stdout:
                raise Failure("clear value", "a dump of the target holds a value of the masked column")
            self._edited, self._dump, graph.resumes_left = False, None, 0
        if graph.put_off:
            raise graph.put_off

    def _hold(self, backlog):
        self._is_live = not backlog
        if backlog == "run":
            self._graph.stop()
        for module in {"applier": ["applier"], "modules": ["applier", "capture"]}.get(backlog, ()):
            self._graph.freeze(module)

    def _release(self, backlog):
        if backlog == "run":
            self._graph.start(grant=False, wait=False)
        if backlog == "applier":
            self._graph.await_in_kafka()
        self._graph.thaw()

    def _execute(self, side, statements, *, trial=False, atomic=True):
        """Whether PostgreSQL took them. A trial is rolled back, and counted only if it is refused."""
        session, refusal = self._graph.sessions[side], None
        try:
            if atomic:
                with session.transaction(force_rollback=trial):
                    session.execute("; ".join(statements))
            else:
                for statement in statements:
                    session.execute(statement)
        except psycopg.errors.DeadlockDetected:
            return self._execute(side, statements, trial=trial, atomic=atomic)
        except psycopg.Error as error:
            if session.closed or isinstance(error, psycopg.errors.QueryCanceled):
                raise
            refusal = f"{side}: {error.diag.message_primary}"
            self._outcome.refusals.append(refusal)
            self._outcome.refused += len(statements)
        self._outcome.statements += len(statements) if refusal or not trial else 0
        return not refusal

    def _insist(self, side, statements):
        if not self._execute(side, statements):
            raise Failure("unfair script", f"only one side took a change; {self._outcome.refusals[-1]}")

    def write(self, step):
        self._execute("source", step.source)

    def maintain(self, step):
        self._execute("source" if step.source else "target", step.source or step.target, atomic=False)

    def both(self, step):
        if self._is_live:
            self._graph.await_quiet()
        taken = self._execute("source", step.source, trial=True) and self._execute("target", step.target)
        if taken:
            self._insist("source", step.source)
        return taken

    def one_side(self, step):
        """The other side follows at the end of the round."""
        graph, other = self._graph, "target" if step.on == "source" else "source"

        def level():
            graph.await_quiet()
            self._checkpoint.expect_honest_status(naming=False)
            self._insist(other, getattr(step, other))
            graph.may_abort, graph.resumes_left = False, 1

        graph.await_quiet()
        if self._execute(other, getattr(step, other), trial=True) and self._execute(step.on, getattr(step, step.on)):
            graph.may_abort = True
            self._endings.append(level)

    def tamper(self, step):
        self._graph.await_quiet()
        self._execute("source" if step.source else "target", step.source or step.target)

    def edit(self, step):
        """Of the target's rows, which only `verify` and the audit can find."""
        self._checkpoint.settle()
        self._edited = self._execute("target", step.target)
        if "audit" in self._graph.spec:
            self._checkpoint.expect_audit_to_notice()

    def constrain(self, step):
        """The first statement adds a constraint to the target, and the second drops it at the end of the round."""
        add, drop = step.target

        def repair():
            self._graph.await_quiet()
            self._checkpoint.expect_honest_status(naming=False)
            self._insist("target", [drop])
            self._graph.command("conflicts", "repair", "--yes")
            self._checkpoint.expect_equal("conflicts repair")

        if self._execute("target", [add]):
            self._endings.append(repair)

    def mask(self, step):
        for rules in (it["columns"] for it in self._graph.mappings):
            for at, rule in enumerate(rules):
                if rule.get("name") == step.manifest["name"] and rule != step.manifest:
                    rules[at], self._has_masked = step.manifest, True
                    self._graph.apply()

    def kill(self, step):
        self._graph.kill(MODULES[step.on])

    def resync(self, step):
        self._graph.command("resync", *(f"--table={it}" for it in step.on.split()), "--yes")

    def suspend(self, step):
        self._graph.suspend(True)
        self._endings.append(lambda: self._graph.suspend(False))

    def resume(self, step):
        self._graph.suspend(False)

    def start_verify(self, step):
        """Beside the writes that follow. A kill may cut it short, but it has no difference to find."""
        process = self._graph.start_command("verify", "-o", "json")

        def finish():
            _, results, _ = self._graph.finish_verify(process)
            if found := [it for it in results if it["differences"] and not it.get("message")]:
                raise Failure("verify finds a difference under load", str(found)[:1000])

        self._endings.append(finish)

    def dump(self, step):
        self._graph.await_quiet()
        self._dump = self._graph.folder / "dump.sql"
        self._target_tool("pg_dump", "--clean", "--if-exists", "--no-sync", "--file", self._dump).check_returncode()
        # pg_dump may try to drop a partition's key by itself, which PostgreSQL refuses. The table goes anyway.
        script = re.sub(r"(?m)^ALTER TABLE .* DROP CONSTRAINT .*_pkey;$", "", self._dump.read_text())
        # Some checks use bare names.
        self._dump.write_text(script.replace("set_config('search_path', ''", "set_config('search_path', 'public'"))

    def restore(self, step):
        def is_restored():
            done = self._target_tool("psql", "-qX1", "--set=ON_ERROR_STOP=1", "--file", self._dump)
            if done.returncode and "deadlock" not in done.stderr:
                raise Failure("unfair script", f"the restore failed: {done.stderr}")
            return not done.returncode

        if self._dump:
            self._graph.await_quiet()
            self._graph.wait("the restore", is_restored)

    def _target_tool(self, name, *options):
        command = [self._graph.target.server.programs / name, *options, self._graph.target.superuser_uri]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)

    def await_replayed(self, step):
        """With no new marker, which would be a write to a published table."""
        self._execute("source", ["INSERT INTO private.unpublished VALUES (1)"])
        self._checkpoint.expect_honest_status(naming=False)
        self._graph.await_quiet(mark=False)

    def await_noticed(self, step):
        """The copy of a new table proves that capture has looked at the catalog since the last step."""
        if not self._is_live:
            return
        self._probes += 1
        name, target = f"probe_{self._probes}", self._graph.sessions["target"]
        self._insist("target", [f"CREATE TABLE {name} (id int PRIMARY KEY)"])
        self._insist("source", [f"CREATE TABLE {name} (id int PRIMARY KEY)", f"INSERT INTO {name} VALUES (1)"])
        self._graph.wait("a new table's copy", lambda: target.execute(f"TABLE {name}").rowcount)
        self._graph.await_quiet()

    def expect_no_copy(self, step):
        """Since the first marker, which follows the first copy."""
        self.await_noticed(step)
        _, output, _ = self._graph.command("tail", "--from-beginning", "--no-follow")
        lines = [json.loads(line) for line in output.splitlines()]
        first = next(place for place, it in enumerate(lines) if it["table"] == "public.marker")
        copied = {it["table"] for it in lines[first:] if it["operation"] == "COPY" and "probe_" not in it["table"]}
        if copied:
            raise Failure("needless copy", ", ".join(sorted(copied)))
