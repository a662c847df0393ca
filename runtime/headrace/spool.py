"""A list that moves to disk when it grows, for what has to be kept however much of it there is."""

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

    def __len__(self) -> int:
        return self._items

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
