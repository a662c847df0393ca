"""A list that moves to disk when it grows, for what a unit of any size must keep until it commits."""

import pickle
import tempfile
from collections.abc import Iterator
from typing import Generic, TypeVar

T = TypeVar("T")

_IN_MEMORY_BYTES = 8 * 2**20


class Spool(Generic[T]):
    def __init__(self) -> None:
        self._file: tempfile.SpooledTemporaryFile[bytes] | None = None
        self._items = 0

    def add(self, item: T) -> None:
        self._file = self._file or tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        pickle.dump(item, self._file)
        self._items += 1

    def drain(self) -> Iterator[T]:
        file, items, self._file, self._items = self._file, self._items, None, 0
        if file:
            with file:
                file.seek(0)
                yield from (pickle.load(file) for _ in range(items))
