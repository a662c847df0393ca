"""Tells which columns of the target hold values that a mapping now hides. No I/O."""

from headrace.mapping.bound import BoundMapping
from headrace.spec.base import Model
from headrace.stream.messages import TableFacts


class Recipe(Model):
    """How a column of the target is made, through both modules' mappings."""

    sent_as: list[str]
    """The stream's columns that it is made from."""
    numbers: list[int]
    """The source's columns that those are made from."""
    formulas: str = ""
    is_computed_here: bool = False


def recipes_of(facts: TableFacts, bound: BoundMapping | None) -> dict[str, Recipe]:
    """By the target's column. Without `bound`, as if the applier had no mapping."""
    sent = facts.by_name

    def recipe(name: str) -> Recipe:
        inputs = [sent[it] for it in (bound.inputs(name) if bound else [name]) if it in sent]
        return Recipe(
            sent_as=[it.column.name for it in inputs],
            numbers=sorted({number for it in inputs for number in (it.number, *(n for n, _ in it.inputs))} - {0}),
            formulas="".join(it.formula for it in inputs) + (bound.formula_digest(name) if bound else ""),
            is_computed_here=bound is not None and name in bound.computed,
        )

    return {name: recipe(name) for name in ([it.name for it in bound.output.columns] if bound else sent)}


def is_same(before: Recipe | None, now: Recipe | None) -> bool:
    return before is not None and now is not None and (before.numbers, before.formulas) == (now.numbers, now.formulas)


def newly_hidden(before: dict[str, Recipe], facts: TableFacts, bound: BoundMapping) -> dict[str, list[str]]:
    """The target's columns that were made otherwise from what is now hidden, with their streamed names."""
    now, sent = recipes_of(facts, bound), facts.by_name
    hidden = {*facts.concealed, *(sent[it].number for it in bound.concealed if it in sent)}
    hidden |= {number for it in bound.concealed if it in sent for number, _ in sent[it].inputs}
    return {
        name: it.sent_as
        for name, it in before.items()
        if not hidden.isdisjoint(it.numbers) and not is_same(it, now.get(name))
    }
