"""What the generator knows of the databases that its script will have made."""

import itertools
import random
from dataclasses import dataclass, field

from tests.fuzz.column_types import LABELS, TYPES, Type

SIDES = ("source", "target")


@dataclass
class Column:
    name: str
    type: Type


@dataclass(eq=False)
class Table:
    """Each has `n`, the number from which a row's key is made, and `v`, a number to change.

    A name begins with t and a number, which its partitions, indexes and later names keep. The shrinker goes by that.
    """

    name: str
    keys: list[Column]
    identity: str
    """One of primary, deferrable, index, other index, full, keyless and none."""
    columns: list[Column] = field(default_factory=list)
    """Those that DDL may change."""
    computed: list[str] = field(default_factory=list)
    has_users_code: bool = False
    unique: str = ""
    """How the column `u` is kept unique, if there is one."""
    partitions: dict[int, str] = field(default_factory=dict)
    """By the value of the column `part`."""
    flat_on_target: bool = False
    references: "Table | None" = None
    on_delete: str = ""
    inherits: "Table | None" = None
    insert_only: bool = False
    skips_violations: bool = False
    merged: bool = False
    mapped_to: str = ""
    mapped_columns: list = field(default_factory=list)
    mapped_in: str = ""
    maskable: str = ""
    """A column that passes in clear until a later round masks it."""
    numbers: list[int] = field(default_factory=list)
    """Those that its rows may have. No statement relies on one being there, or not."""

    def named(self, side):
        return self.mapped_to if side == "target" and self.mapped_to else self.name

    @property
    def keyless(self):
        return self.identity in ("keyless", "none")

    @property
    def alterable(self):
        """A resync removes nothing from a merged or insertOnly table, so DDL could leave one past mending."""
        return not (self.insert_only or self.merged or self.skips_violations or self.inherits)


class Model:
    def __init__(self, seed, version):
        self.random, self.version = random.Random(seed), version
        self.tables = []
        self.labels = list(LABELS)
        self._counter = itertools.count(100)
        # With few types in each seed they meet often, and one that is broken does not fail every seed.
        self.types = self.random.sample(TYPES, 8)

    def fresh(self):
        return next(self._counter)

    def chance(self, share):
        return self.random.random() < share

    def pick(self, choices):
        """From a sequence, or by weight from a dict. None if there is nothing to pick."""
        if isinstance(choices, dict):
            return self.random.choices(list(choices), list(choices.values()))[0]
        return self.random.choice(choices) if choices else None

    def table(self, fits=lambda table: True):
        return self.pick([it for it in self.tables if fits(it)])

    def column(self, *, alterable=True):
        types = [it for it in self.types if alterable or not it.alterable]
        return Column(f"c{self.fresh()}", self.pick(types))

    def has_dependants(self, table):
        return any(table in (it.references, it.inherits) for it in self.tables)
