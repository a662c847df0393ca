"""An applier's session on a real target, fed frames of a test's own making, so that the test decides the batches."""

import struct
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

from headrace.applier.connector import TargetConnector
from headrace.applier.errors.recorder import Recorder
from headrace.applier.jobs import CommandJobs
from headrace.applier.session import Session
from headrace.applier.topic.feed import Feed
from headrace.module.reporter import Reporter
from headrace.module.stores import FileStore
from headrace.module.supervisor import Supervisor
from headrace.policy.configs import module_configs
from headrace.policy.continuity import Commit
from headrace.spec.handler import Edge
from headrace.spec.report import SourceIdentity
from headrace.spec.resources import ErrorHandler, ReplicationGraph
from headrace.stream import messages, pgoutput
from headrace.stream.frames import Checkpoint, Frame, Header
from tests.support import manifests

_FULL_BATCH = 2**30


class Drained(Exception):
    pass


def lsn_of(transaction):
    return 1000 + 16 * transaction


class Script:
    """Stands where the topic's reader would. Each frame claims a size that makes it a batch by itself."""

    record_time = 0.0

    def __init__(self, relations):
        self.offset, self._frames, self._lsn = 0, [], 8
        self._relations = [pgoutput.encode_relation(it) for it in relations]
        tables = {
            str(it.table): messages.TableFacts(oid=it.oid, destination=it.table, membership="1") for it in relations
        }
        self._add([messages.encode(messages.CATALOG, messages.Catalog(tables=tables))])

    def add_batch(self, numbered_transactions):
        body = [it for number, changes in numbered_transactions for it in _transaction(number, changes)]
        self._add(self._relations + body, last=numbered_transactions[-1][0])

    def add_in_pieces(self, number, changes, size):
        body = _transaction(number, changes)
        starts = range(0, len(body), size)
        for start in starts:
            ends = start == starts[-1]
            self._add(self._relations + body[start : start + size], start == 0, ends, number if ends else None)

    def seek(self, offset):
        self.offset = offset

    def is_at_end(self):
        return False

    def read(self, _seconds):
        if self.offset == len(self._frames):
            raise Drained
        self.offset += 1
        return self._frames[self.offset - 1]

    def _add(self, body, begins=True, ends=True, last=None):
        follows, self._lsn = self._lsn, self._lsn if last is None else lsn_of(last) + 8
        source = SourceIdentity(system_id=1, database_oid=1)
        commit = Commit(self._lsn - 8, 1, 0)
        checkpoint = Checkpoint(source=source, timeline=1, server_started=0, lsn=self._lsn, last_commit=commit)
        place = {"offset": len(self._frames), "graph": "default/shop", "writer": 1, "follows": follows}
        self._frames.append(Frame(Header(**place, checkpoint=checkpoint, begins=begins, ends=ends), body, _FULL_BATCH))


def _transaction(number, changes):
    lsn = lsn_of(number)
    return [struct.pack(">cQqI", b"B", lsn, 0, 1), *changes, struct.pack(">cxQQq", b"C", lsn, lsn + 8, 0)]


def apply_script(folder: Path, uri, handlers, script):
    """Raises the abort, if there is one."""
    (folder / "target").mkdir(exist_ok=True)
    (folder / "target" / "uri").write_text(uri)
    graph = manifests.graph(targets=[manifests.target(initialCopy=False)])
    resources = [ErrorHandler.model_validate(manifests.handler(f"h{at}", **it)) for at, it in enumerate(handlers)]
    config = module_configs(ReplicationGraph.model_validate(graph), resources)["applier/copy"]
    supervisor = Supervisor(config, Reporter(FileStore(folder / "state"), "", ""), Edge.APPLIER_TARGET, None)
    target = TargetConnector(config, folder)
    with target.writing() as store, suppress(Drained):
        nowhere = SimpleNamespace(send=lambda *_, **__: None, flush=lambda: None, poll=lambda: None)
        feed, recorder = Feed(script, store, config.graph, lambda: None, None), Recorder(config, store, nowhere, 2**20)
        planner, jobs = target.planner(store), CommandJobs("copy", supervisor.reporter)
        Session(
            config, supervisor, store, planner, feed, recorder, jobs, nowhere.send, lambda _: None, target.connect
        ).run()
