"""Keeps a module's state object up to date, from a thread of its own so that a slow store never stalls the stream."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Mapping

from headrace.logs import log
from headrace.module.stores import FileStore
from headrace.spec.report import ErrorReport, Figures, ModuleState, Report, State

BULK, ROW_BY_ROW, DIGEST = "bulk", "row_by_row", "digest"

_MOST_SENTENCES = 40
_MOST_NAMES = 5
_READ_BACK_SECONDS = 30
_WAL_STEP = 16 * 2**20


class Reporter:
    """The module sets the public attributes as it works; they are sampled."""

    def __init__(self, store: FileStore, instance: str, config_hash: str) -> None:
        self._store = store
        self.state = _load(store)
        earlier = self.state.report
        self.state.report = Report(
            instance=instance, config_hash=config_hash, out_of_sync=earlier.out_of_sync, unproved=earlier.unproved
        )
        self.fired = Counter(earlier.fired)
        self.figures = Figures(skipped=earlier.figures.skipped)
        self.vectors = 0
        self.applied: Counter[str] = Counter()
        self.verified: Counter[str] = Counter()
        """Changes applied, and rows verified, by the path that they took."""
        self.audited_rows = 0
        self.tables_out_of_sync = self.tables_unproved = 0
        self.behind_since: float | None = None
        """When the oldest change not yet passed on was committed; None if there is none."""
        self.waiting_since: float | None = None
        """When a table began to wait for its copy, and so to fall behind."""
        self.is_lag_known = False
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

    def set_out_of_sync(self, differing: Mapping[str, str], unproved: Mapping[str, str] | None = None) -> None:
        """Each is a sentence by table."""
        self.tables_out_of_sync, self.tables_unproved = len(differing), len(unproved or {})
        report, shown = self.state.report, (summarize(differing), summarize(unproved or {}))
        if shown != (report.out_of_sync, report.unproved):
            report.out_of_sync, report.unproved = shown
            self._changed.set()

    def set_lag(self, behind_since: float | None) -> None:
        self.behind_since, self.is_lag_known = behind_since, True

    @property
    def lag_seconds(self) -> float | None:
        """None while the module cannot tell whether anything waits."""
        since = min(filter(None, (self.behind_since, self.waiting_since)), default=None)
        return max(0.0, time.time() - since) if since else 0 if self.is_lag_known else None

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
        wal, lag = self.figures.retained_wal_bytes, self.lag_seconds
        steady = {"lag_seconds": lag and int(lag), "retained_wal_bytes": wal and wal // _WAL_STEP * _WAL_STEP}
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


def summarize(sentences: Mapping[str, str]) -> list[str]:
    """Tables with the same trouble share one sentence."""
    alike = defaultdict(list)
    for name, sentence in sentences.items():
        alike[sentence.partition(" Run: ")[0].replace(name, "")].append(name)
    shown = []
    for first, *others in list(alike.values())[:_MOST_SENTENCES]:
        more = f" and {len(others) - _MOST_NAMES:,} more" if len(others) > _MOST_NAMES else ""
        shown.append(sentences[first] + f" The same goes for {', '.join(others[:_MOST_NAMES])}{more}." * bool(others))
    if unnamed := sum(map(len, list(alike.values())[_MOST_SENTENCES:])):
        shown.append(f"{unnamed:,} more tables are not listed.")
    return shown


def _load(store: FileStore) -> ModuleState:
    while True:
        try:
            text = store.load()
        except OSError as error:
            log.warning("cannot read the state object yet", cause=str(error))
            time.sleep(1)
        else:
            return ModuleState.model_validate_json(text) if text else ModuleState()
