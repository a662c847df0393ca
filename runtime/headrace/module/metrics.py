"""The port that the kubelet and Prometheus use. It serves nothing that is secret."""

import socket
import threading
from collections.abc import Iterator
from http import HTTPStatus
from http.server import ThreadingHTTPServer

from prometheus_client import REGISTRY, Metric, MetricsHandler
from prometheus_client.registry import Collector

from headrace.module.reporter import BULK, DIGEST, ROW_BY_ROW, Reporter
from headrace.spec.report import AuditProgress, State


class ModuleCollector(Collector):
    def __init__(self, reporter: Reporter, labels: dict[str, str], max_retained_wal: int | None) -> None:
        self._reporter = reporter
        self._labels = labels
        self._max_retained_wal = max_retained_wal

    def collect(self) -> Iterator[Metric]:
        reporter, figures, report = self._reporter, self._reporter.figures, self._reporter.state.report
        audit = figures.audit or AuditProgress()
        ended = audit.last_ended.timestamp() if audit.last_ended else None
        audited = reporter.audited_rows if figures.audit else None
        for name, kind, meaning, value in (
            ("retry_attempt", "gauge", "The number of the current attempt.", report.attempt),
            ("lag_seconds", "gauge", "The age of the oldest change not yet passed on.", reporter.lag_seconds),
            ("skipped_vectors", "gauge", "Skipped changes not yet repaired or discarded.", figures.skipped),
            ("retained_wal_bytes", "gauge", "WAL that the slot holds.", figures.retained_wal_bytes),
            ("max_retained_wal_bytes", "gauge", "The most WAL that a stopped capture keeps.", self._max_retained_wal),
            ("retention_used_percent", "gauge", "Nearness to the topic's retention.", figures.retention_used_percent),
            ("tables_out_of_sync", "gauge", "Tables known to differ.", reporter.tables_out_of_sync),
            ("tables_unproved", "gauge", "Tables that may differ until they are verified.", reporter.tables_unproved),
            ("vectors", "counter", "Changes passed on.", reporter.vectors),
            ("absent_updates", "counter", "Updates of a row that the target lacked.", figures.absent_updates),
            ("absent_deletes", "counter", "Deletes of a row that the target lacked.", figures.absent_deletes),
            ("audited_rows", "counter", "Rows that the audit compared.", audited),
            ("audit_tables_done", "gauge", "Tables that the audit under way has passed.", audit.tables_done),
            ("audit_tables", "gauge", "Tables that the audit under way walks.", audit.tables_total),
            ("audit_ended_timestamp_seconds", "gauge", "When the last full audit ended.", ended),
        ):
            if value is not None:
                yield self._metric(name, kind, meaning, [({}, value)])
        states = [({"state": state.value}, float(state == report.state)) for state in State if state != State.RED]
        yield self._metric("module_state", "gauge", "1 for the module's state.", states)
        for name, meaning, counts, paths in (
            ("applied_changes", "Changes and copied rows committed.", reporter.applied, (BULK, ROW_BY_ROW)),
            ("verified_rows", "Rows that `verify` compared.", reporter.verified, (DIGEST, ROW_BY_ROW)),
        ):
            if self._labels["module"] != "capture":
                yield self._metric(name, "counter", meaning, [({"path": it}, float(counts[it])) for it in paths])
        fired = [({"handler": name}, float(count)) for name, count in dict(reporter.fired).items()]
        yield self._metric("handler_fired", "counter", "Errors that each handler took.", fired)

    def _metric(self, name: str, kind: str, meaning: str, samples: list[tuple[dict[str, str], float]]) -> Metric:
        metric = Metric(f"headrace_{name}", meaning, kind)
        for labels, value in samples:
            metric.add_sample(metric.name + ("_total" if kind == "counter" else ""), self._labels | labels, value)
        return metric


def serve_metrics(host: str, port: int, reporter: Reporter, collector: ModuleCollector) -> int:
    class Handler(MetricsHandler):
        timeout = 10

        def do_GET(self) -> None:
            if self.path not in ("/healthz", "/readyz"):
                return super().do_GET()
            # A pod whose report cannot be written is not ready, so that status does not go on trusting the old one.
            fine = self.path == "/healthz" or reporter.is_published
            self.send_response(HTTPStatus.OK if fine else HTTPStatus.SERVICE_UNAVAILABLE)
            return self.end_headers()

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if not host and socket.has_dualstack_ipv6() else socket.AF_INET

    REGISTRY.register(collector)
    server = Server((host, port), Handler)
    threading.Thread(target=server.serve_forever, args=(3600,), name="metrics", daemon=True).start()
    return server.server_port
