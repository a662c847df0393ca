"""How far the stream is behind the source, which the stream itself cannot show while the source holds it back."""

import threading
import time
from collections import deque

from headrace.stream.messages import Catalog

_MOST_SAMPLES = 10_000


class Progress:
    def __init__(self) -> None:
        self.wanted_lsn = 0
        """A command waits for the appliers to hear that the stream has come this far."""
        self._samples: deque[tuple[int, float]] = deque()
        self._next_xid = 0
        self._lock = threading.Lock()

    def restart(self) -> None:
        """The source may be another one now, whose WAL never comes as far as the samples."""
        self._samples.clear()

    def note(self, look: Catalog) -> None:
        """Remembers where the WAL stood, if a transaction has ended since the last look."""
        if look.next_xid != self._next_xid and len(self._samples) < _MOST_SAMPLES:
            self._samples.append((look.read_after, time.time()))
        self._next_xid = look.next_xid

    def first_past(self, lsn: int) -> tuple[int, float] | None:
        """The position at which the source was first seen to be past `lsn`, and when."""
        with self._lock:
            while self._samples and self._samples[0][0] <= lsn:
                self._samples.popleft()
            return self._samples[0] if self._samples else None
