"""What a seed becomes: plain data that can be read, saved, replayed and cut down."""

from dataclasses import asdict, dataclass, field

import yaml


@dataclass(frozen=True)
class Step:
    do: str
    """The name of one of the runner's methods."""
    source: list[str] = field(default_factory=list)
    target: list[str] = field(default_factory=list)
    on: str = ""
    """The side, module or table that it is done to, where the SQL does not say."""
    manifest: dict = field(default_factory=dict)
    """What a table adds to the manifests. It is kept here so that it goes when the table does."""


@dataclass(frozen=True)
class Round:
    """Some steps, and then a checkpoint."""

    steps: list[Step] = field(default_factory=list)
    backlog: str = ""
    """What is held back meanwhile: "applier" or "modules" are frozen, and "run" is stopped."""
    verify: bool = False
    """Whether to verify even if status and the judge agree that all is equal."""
    mend: str = "repair"
    """What to do about a difference that status owns up to: "repair" or "resync"."""


@dataclass(frozen=True)
class Script:
    seed: int
    setup: list[Step]
    rounds: list[Round]

    def dump(self):
        return yaml.safe_dump(asdict(self, dict_factory=_brief), sort_keys=False, width=10_000, allow_unicode=True)

    @classmethod
    def load(cls, text):
        plain = yaml.safe_load(text)
        rounds = [Round(**it | {"steps": _steps(it.get("steps", ()))}) for it in plain.get("rounds", ())]
        return cls(plain.get("seed", 0), _steps(plain.get("setup", ())), rounds)


def _brief(pairs):
    """Without what is empty, and with SQL that is the same on both sides given once."""
    plain = {name: value for name, value in pairs if value}
    if "source" in plain and plain["source"] == plain.get("target"):
        plain["each"] = plain.pop("source")
        del plain["target"]
    return plain


def _steps(found):
    for step in found:
        if "each" in step:
            step["source"] = step["target"] = step.pop("each")
    return [Step(**step) for step in found]


class Failure(Exception):
    """Two failures of one `kind` count as the same while a script is shrunk."""

    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")
        self.kind, self.detail = kind, detail
