"""Headrace's own SQL runs with pg_catalog alone on the search_path, so nobody can put a function in its way.

Checks, defaults and triggers on the target may use bare names, so a table that has such code is read and written under
the role's own path, after pg_catalog. The statements for that spell out every function, and every operator whose
arguments are not exactly those of one in pg_catalog.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from headrace.module.postgres.database import Database

TO_USERS_PATH = b"SELECT pg_catalog.set_config('search_path', pg_catalog.current_setting('headrace.users_path'), true)"
TO_OWN_PATH = b"SET LOCAL search_path = pg_catalog"
_REMEMBER = """
    SELECT set_config('headrace.users_path', concat_ws(',', 'pg_catalog', nullif(reset_val, '')), false)
    FROM pg_settings WHERE name = 'search_path'
"""


def remember_users_path(database: Database) -> None:
    database.execute(_REMEMBER)


@contextmanager
def users_path(database: Database, is_needed: bool) -> Iterator[None]:
    """Within a transaction. After an error, the rollback puts the path back."""
    if is_needed:
        database.execute(TO_USERS_PATH)
    yield
    if is_needed:
        database.execute(TO_OWN_PATH)
