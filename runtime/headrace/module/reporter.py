"""Keeps a module's state object up to date, from a thread of its own so that a slow store never stalls the stream."""

import threading
import time
from collections import Counter
from collections.abc import Sequence

import structlog

from headrace.module.stores import Store
from headrace.spec.report import CopyProgress, ErrorReport, Figures, ModuleState, Report, State

log = structlog.get_logger()

_MOST_TABLES_NAMED = 40
_READ_BACK_SECONDS = 30
_WAL_STEP = 16 * 2**20


class Reporter:
    """The module sets the public attributes as it works; they are sampled."""

    def __init__(self, store: Store, instance: str, config_hash: str) -> None:
        self._store = store
        self.state = _load(store)
        earlier = self.state.report
        self.state.report = Report(instance=instance, config_hash=config_hash, out_of_sync=earlier.out_of_sync)
        self.fired = Counter(earlier.fired)
        self.figures = Figures(skipped=earlier.figures.skipped)
        self.vectors = 0
        self.tables_out_of_sync = 0
        self.behind_since: float | None = None
        """When the oldest change not yet passed on was committed; None if there is none."""
        self.is_published = False
        self._saved = ""
        self._read_back_at = time.monotonic()
        self._sampled = (time.monotonic(), 0)
        self._saving = threading.Lock()
        self._changed = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._publish_forever, name="reporter", daemon=True).start()

    def set_state(self, state: State, error: ErrorReport | None = None, attempt: int = 0) -> None:
        report = self.state.report
        if (report.state, report.error, report.attempt) != (state, error, attempt):
            if report.state != state:
                log.info("state changed", state=state)
            self.state.report = report.model_copy(update={"state": state, "error": error, "attempt": attempt})
            self._changed.set()

    def set_out_of_sync(self, sentences: Sequence[str]) -> None:
        self.tables_out_of_sync = len(sentences)
        shown = list(sentences[:_MOST_TABLES_NAMED])
        if len(sentences) > len(shown):
            shown.append(f"{len(sentences) - len(shown)} more tables differ.")
        if shown != self.state.report.out_of_sync:
            self.state.report.out_of_sync = shown
            self._changed.set()

    def set_copy_progress(self, progress: CopyProgress | None) -> None:
        self.figures.copy_progress = progress

    @property
    def lag_seconds(self) -> float:
        since = self.behind_since
        return max(0.0, time.time() - since) if since else 0.0

    def save(self) -> bool:
        """Writes the state now, and says whether that worked."""
        with self._saving:
            self._sample()
            return self._write()

    def _publish_forever(self) -> None:
        while True:
            self._changed.clear()
            self._changed.wait(self._store.figure_interval if self.save() else 1)

    def _sample(self) -> None:
        now, (then, counted) = time.monotonic(), self._sampled
        if now - then >= 1:
            self.figures.vectors_per_second = round((self.vectors - counted) / (now - then))
            self._sampled = (now, self.vectors)
        # An idle source still writes a little WAL, which must not make an idle graph write status.
        wal = self.figures.retained_wal_bytes
        steady = {"lag_seconds": int(self.lag_seconds), "retained_wal_bytes": wal and wal // _WAL_STEP * _WAL_STEP}
        self.state.report.figures = self.figures.model_copy(update=steady)
        self.state.report.fired = dict(self.fired)

    def _write(self) -> bool:
        text = self.state.model_dump_json(exclude_none=True)
        try:
            # A predecessor's last write may land after ours, and an idle module would never write again.
            if time.monotonic() - self._read_back_at > _READ_BACK_SECONDS:
                self._saved, self._read_back_at = self._store.published() or "", time.monotonic()
            if text != self._saved:
                self._store.save(text)
        except OSError as error:
            if self.is_published:
                log.warning("cannot write the state object; replication goes on", cause=str(error))
            self.is_published = False
        else:
            self._saved, self.is_published = text, True
        return self.is_published


def _load(store: Store) -> ModuleState:
    while True:
        try:
            text = store.load()
        except OSError as error:
            log.warning("cannot read the state object yet", cause=str(error))
            time.sleep(1)
        else:
            return ModuleState.model_validate_json(text) if text else ModuleState()
