"""Tells the appliers of the source's catalog: all of it at first and on request, and then only what has changed."""

from collections.abc import Iterable

from headrace.capture.framer import Framer
from headrace.capture.requests import Requests
from headrace.stream import messages
from headrace.stream.messages import CATALOG, CATALOG_CHANGE, FRAME_VERSIONS, Catalog, CatalogChange, TableFacts
from headrace.stream.writer import FrameWriter


class Announcer:
    """Used between transactions only."""

    def __init__(self, framer: Framer, writer: FrameWriter, requests: Requests) -> None:
        self.awaited_lsn = 0
        """An applier judges some changes only once the stream has come as far as the catalog that told of them."""
        self._framer = framer
        self._writer = writer
        self._requests = requests
        self._sent: dict[str, TableFacts | None] = {}
        self._tables: dict[str, TableFacts] | None = None
        self._last: Catalog | None = None

    def send_whole(self, catalog: Catalog, gap: str | None = None) -> None:
        self._send(CATALOG, catalog, gap)
        self._note(catalog)

    def send_changes(self, catalog: Catalog, even_if_none: bool = False) -> None:
        if catalog is self._last and not even_if_none:
            return
        changed: dict[str, TableFacts] = {}
        gone: list[str] = []
        if catalog.tables is not self._tables:
            changed = {name: it for name, it in catalog.tables.items() if it is not self._sent.get(name)}
            gone = [name for name in self._sent if name not in catalog.tables]
        if changed or gone or even_if_none:
            if self._requests.frame_version >= FRAME_VERSIONS[CATALOG_CHANGE]:
                self._send(CATALOG_CHANGE, CatalogChange.model_validate(dict(catalog, tables=changed, gone=gone)))
            else:
                self._send(CATALOG, catalog)
        self._note(catalog)

    def forget(self, names: Iterable[str]) -> None:
        """The appliers have these tables' facts as of a copy's snapshot, so they must hear of any change since."""
        self._sent |= dict.fromkeys(names)
        self._tables = self._last = None

    def _send(self, kind: int, catalog: Catalog, gap: str | None = None) -> None:
        stamped = catalog.model_copy(update={"horizon": self._writer.checkpoint.horizon})
        self._framer.send_part([messages.encode(kind, stamped)], ends=True, gap=gap)
        self.awaited_lsn = catalog.read_before

    def _note(self, catalog: Catalog) -> None:
        if catalog.tables is not self._tables:
            self._sent = dict(catalog.tables)
        self._tables, self._last = catalog.tables, catalog
        if catalog.horizon:
            self._writer.checkpoint = self._writer.checkpoint.model_copy(update={"horizon": catalog.horizon})
