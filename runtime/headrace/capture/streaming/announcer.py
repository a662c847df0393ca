"""Tells the appliers of the source's catalog: all of it at first and on request, and then only what has changed."""

from collections.abc import Callable

from headrace.capture.streaming.framer import Framer
from headrace.capture.streaming.transformer import Transformer
from headrace.stream import messages
from headrace.stream.messages import CATALOG, CATALOG_CHANGE, FRAME_VERSIONS, Catalog, CatalogChange, TableFacts


class Announcer:
    """Used between transactions only."""

    def __init__(self, framer: Framer, transformer: Transformer, frame_version: Callable[[], int]) -> None:
        """`frame_version` gives the latest that an applier has said that it reads."""
        self.awaited_lsn = 0
        """An applier judges some changes only once the stream has come as far as the catalog that told of them."""
        self._framer = framer
        self._transformer = transformer
        self._frame_version = frame_version
        self._sent: dict[str, TableFacts] = {}
        self._tables: dict[str, TableFacts] | None = None
        self._last: Catalog | None = None

    def send_whole(self, catalog: Catalog, gap: str | None = None) -> None:
        self._send(CATALOG, catalog, gap)
        self._note(catalog)

    def send_changes(self, catalog: Catalog) -> None:
        # A partition that came and went shows only by its absence from a catalog that is later than its rows.
        unknown_at = self._transformer.unknown_partition_at
        if even_if_none := unknown_at is not None and unknown_at < catalog.read_after:
            self._transformer.unknown_partition_at = None
        if catalog is self._last and not even_if_none:
            return
        changed: dict[str, TableFacts] = {}
        gone: list[str] = []
        if catalog.tables is not self._tables:
            changed = {name: it for name, it in catalog.tables.items() if it is not self._sent.get(name)}
            gone = [name for name in self._sent if name not in catalog.tables]
        if changed or gone or even_if_none:
            if self._frame_version() >= FRAME_VERSIONS[CATALOG_CHANGE]:
                self._send(CATALOG_CHANGE, CatalogChange.model_validate(dict(catalog, tables=changed, gone=gone)))
            else:
                self._send(CATALOG, catalog)
        self._note(catalog)

    def _send(self, kind: int, catalog: Catalog, gap: str | None = None) -> None:
        stamped = catalog.model_copy(update={"horizon": self._framer.writer.checkpoint.horizon})
        self._framer.send_unit([messages.encode(kind, stamped)], gap)
        self.awaited_lsn = catalog.read_before

    def _note(self, catalog: Catalog) -> None:
        if catalog.tables is not self._tables:
            self._sent = dict(catalog.tables)
        self._tables, self._last = catalog.tables, catalog
        if catalog.horizon:
            self._framer.writer.checkpoint = self._framer.writer.checkpoint.model_copy(
                update={"horizon": catalog.horizon}
            )
