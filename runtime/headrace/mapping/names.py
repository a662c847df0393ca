"""Column names in manifests, spelled as in SQL."""

import re

from headrace.spec.tables import TableName, spell

COLUMN_NAME = r'"(?:[^"\x00]|"")+"|[A-Za-z_\x80-\U0010ffff][A-Za-z0-9_$\x80-\U0010ffff]*'


def column_name(text: str) -> str:
    if not re.fullmatch(COLUMN_NAME, text.strip()):
        raise ValueError(f'{text!r} is not a column name; put it in "double quotes", as in SQL')
    # A lone identifier folds, unquotes and is limited in length just as a table's name is.
    return TableName.parse(text).name


def spell_all(names: list[str]) -> str:
    return ", ".join(map(spell, names))
