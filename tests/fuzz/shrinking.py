"""Cuts a failing script down, by leaving out ever smaller parts for as long as it still fails in the same way."""

import re
import time
from dataclasses import replace

from tests.fuzz.rounds import with_definitions

_TABLE = re.compile(r"\bt\d+")


def shrink(script, still_fails, seconds, suspects=""):
    """`suspects` is text that may name the tables at fault. Each try takes seconds, so the likeliest come first."""
    deadline = time.monotonic() + seconds

    def attempt(candidate):
        nonlocal script
        candidate = with_definitions(candidate)
        fails = candidate != script and time.monotonic() < deadline and still_fails(candidate)
        script = candidate if fails else script
        return fails

    def reduce(parts_of, keeping):
        whole = script
        _minimize(parts_of(whole), lambda kept: attempt(keeping(whole, kept)))

    if named := set(_TABLE.findall(suspects)):
        attempt(_keeping_tables(script, named))
    before = None
    while script != before:
        before = script
        reduce(lambda it: list(range(len(it.rounds))), _keeping_rounds)
        reduce(_steps, _keeping_steps)
        reduce(_tables, _keeping_tables)
        reduce(_statements, _keeping_statements)
    return script


def _minimize(parts, fails_with):
    """Delta debugging: leaves out halves, then quarters, down to single parts."""
    size = len(parts)
    while size:
        size, start = (size + 1) // 2, 0
        while start < len(parts):
            rest = parts[:start] + parts[start + size :]
            if fails_with(set(rest)):
                parts = rest
            else:
                start += size
        if size == 1:
            return


def _with_steps(script, change):
    """`change` takes a step's place and the step, and gives the step to put there, if any."""
    rounds = [
        replace(it, steps=[new for index, step in enumerate(it.steps) if (new := change((number, index), step))])
        for number, it in enumerate(script.rounds)
    ]
    return replace(script, rounds=rounds)


def _keeping_rounds(script, kept):
    return replace(script, rounds=[it for number, it in enumerate(script.rounds) if number in kept])


def _steps(script):
    return [(number, index) for number, it in enumerate(script.rounds) for index in range(len(it.steps))]


def _keeping_steps(script, kept):
    return _with_steps(script, lambda place, step: place in kept and step)


def _tables(script):
    return sorted(set(_TABLE.findall(script.dump())))


def _keeping_tables(script, kept):
    def named(*texts):
        return set(_TABLE.findall(" ".join(texts)))

    # A table cannot be made without those that it refers to.
    for step in reversed(script.setup):
        if (first := _TABLE.search(" ".join(step.source))) and first[0] in kept:
            kept = kept | named(*step.source)

    def change(_, step):
        if step.do == "write":
            statements = [it for it in step.source if named(it) <= kept]
            return statements and replace(step, source=statements)
        return named(step.on, *step.source, *step.target) <= kept and step

    return replace(_with_steps(script, change), setup=[it for it in script.setup if change(None, it)])


def _statements(script):
    """Only those of writes: half of a schema change would leave the sides apart."""
    steps = {(number, index): script.rounds[number].steps[index] for number, index in _steps(script)}
    return [(place, line) for place, it in steps.items() if it.do == "write" for line in range(len(it.source))]


def _keeping_statements(script, kept):
    def change(place, step):
        if step.do != "write":
            return step
        statements = [it for line, it in enumerate(step.source) if (place, line) in kept]
        return statements and replace(step, source=statements)

    return _with_steps(script, change)
