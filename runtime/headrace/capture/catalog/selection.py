"""Which of the source's tables a graph replicates."""

from headrace.spec.graph import Source
from headrace.spec.tables import TableName, TablePattern


class Selection:
    def __init__(self, source: Source) -> None:
        selectors = [(TablePattern.parse(it.name), it.insert_only) for it in source.tables]
        self.exact = {pattern.exact: insert_only for pattern, insert_only in selectors if pattern.exact}
        self._patterns = [(pattern, insert_only) for pattern, insert_only in selectors if not pattern.exact]
        self._excluded = [TablePattern.parse(text) for text in source.exclude]
        self.has_insert_only = any(insert_only for _, insert_only in selectors)

    def __contains__(self, table: TableName) -> bool:
        return self.insert_only(table) is not None

    def insert_only(self, table: TableName) -> bool | None:
        """None for a table that is not selected."""
        if table in self.exact:
            return self.exact[table]
        if any(pattern.matches(table) for pattern in self._excluded):
            return None
        return next((insert_only for pattern, insert_only in self._patterns if pattern.matches(table)), None)
